#pragma once

#include <memory>

#include "kernels/device_kind.h"

namespace lockstep {

DeviceInventory InspectCpu();

// The tuned device for the host's processors. Its kernels run on up to `threads` threads,
// whichever thread prepares or enqueues them.
std::unique_ptr<Device> MakeCpuDevice(int threads);

// The same, but it multiplies in bf16 even where that is emulated and slow, so that tests reach
// that code. Null if the processor cannot.
std::unique_ptr<Device> MakeCpuDeviceWithBf16Products(int threads);

}  // namespace lockstep
