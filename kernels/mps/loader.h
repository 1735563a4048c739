#pragma once

#include "kernels/device_kind.h"

// The way to the MPS plug-in, which only a Mac builds. This part is built everywhere.
namespace lockstep {

DeviceInventory InspectMps();
std::unique_ptr<Device> OpenMps(const DeviceOptions& options);

}  // namespace lockstep
