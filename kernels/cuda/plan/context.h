#pragma once

#include <map>
#include <optional>
#include <string>

#include "kernels/cuda/libraries/dnn_plan.h"
#include "kernels/cuda/runtime/functions.h"

namespace lockstep::cuda {

// What the kernels of one device share.
struct Context {
  Context(const GpuStream& stream, int capability, int64_t memory_bytes, bool tf32)
      : tf32(tf32), memory_bytes(memory_bytes), functions(capability), handles(stream) {}

  bool tf32;
  int64_t memory_bytes;  // All that the GPU has.
  Functions functions;
  Handles handles;
  // By kernel and layouts. Planning may take a second, and a model's layers repeat.
  std::map<std::string, std::optional<DnnPlan>> dnn_plans;
};

}  // namespace lockstep::cuda
