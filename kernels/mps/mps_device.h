#pragma once

#include "kernels/device_kind.h"

namespace lockstep::mps {

// What the plug-in gives for the kind "mps", which is experimental.
DeviceInventory InspectGpus();
std::unique_ptr<Device> OpenGpu(const DeviceOptions& options);

}  // namespace lockstep::mps
