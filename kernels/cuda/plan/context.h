#pragma once

#include <map>
#include <optional>
#include <string>

#include "kernels/cuda/libraries/dnn_plan.h"
#include "kernels/cuda/runtime/functions.h"

namespace lockstep::cuda {

// What the kernels of one device share.
struct Context {
  Context(const GpuStream& stream, int capability, bool tf32)
      : tf32(tf32), functions(capability), handles(stream) {}

  bool tf32;
  Functions functions;
  Handles handles;
  // By kernel and layouts. Planning may take a second, and a model's layers repeat.
  std::map<std::string, std::optional<DnnPlan>> dnn_plans;
};

}  // namespace lockstep::cuda
