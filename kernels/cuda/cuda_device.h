#pragma once

#include "kernels/device_kind.h"

namespace lockstep::cuda {

// What the plug-in gives for the kind "cuda".
DeviceInventory InspectGpus();
std::unique_ptr<Device> OpenGpu(const DeviceOptions& options);

}  // namespace lockstep::cuda
