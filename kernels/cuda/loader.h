#pragma once

#include "kernels/device_kind.h"

// The way to the CUDA plug-in. This is the one part of the back end that is always built.
namespace lockstep {

DeviceInventory InspectCuda();
std::unique_ptr<Device> OpenCuda(const DeviceOptions& options);

}  // namespace lockstep
