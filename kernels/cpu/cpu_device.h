#pragma once

#include <memory>

#include "kernels/device.h"

namespace lockstep {

// The tuned device for the host's processors. Its kernels run on up to `threads` threads,
// whichever thread prepares or enqueues them.
std::unique_ptr<Device> MakeCpuDevice(int threads);

}  // namespace lockstep
