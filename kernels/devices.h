#pragma once

#include <memory>
#include <string_view>

#include "kernels/device_kind.h"

// The kinds are "cpu", "cuda", "mps" (experimental) and "reference". Any other throws.
namespace lockstep {

// Quick where there is no such hardware.
DeviceInventory InspectDevices(std::string_view kind);

// Throws kBadInput, with the cause and what to do, if there is no such device.
std::unique_ptr<Device> OpenDevice(std::string_view kind, const DeviceOptions& options = {});

}  // namespace lockstep
