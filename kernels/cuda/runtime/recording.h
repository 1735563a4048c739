#pragma once

#include <functional>

#include "kernels/cuda/runtime/stream.h"

namespace lockstep::cuda {

// As Device::Record. The first call runs `enqueue` as it is, which lets the libraries load their
// code and connect. The second captures it as a CUDA graph, and from then on the graph is launched.
std::function<void()> RecordAsGraph(const GpuStream& stream, std::function<void()> enqueue);

}  // namespace lockstep::cuda
