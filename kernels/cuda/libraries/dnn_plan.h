#pragma once

#include <functional>
#include <optional>

#include "kernels/cuda/libraries/dnn_graph.h"

namespace lockstep::cuda {

// A DnnGraph that is ready to run on a device.
struct DnnPlan {
  int64_t workspace_bytes = 0;
  std::function<void(std::span<void* const> operands, void* workspace, const GpuStream&)> run;
};

// Nothing if cuDNN has no engine for it.
std::optional<DnnPlan> BuildDnnPlan(Handles& handles, const KernelSpec& spec, bool tf32);

}  // namespace lockstep::cuda
