#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "kernels/device_kind.h"

// The kinds are "cpu", "cuda", "mps" (experimental) and "reference". Any other throws.
namespace lockstep {

// Quick where there is no such hardware.
DeviceInventory InspectDevices(std::string_view kind);

// This host's GPUs, for a value of cluster.device. "auto" takes CUDA's before Apple's, and with
// neither gives the reason of the kind that is broken, or else CUDA's. "cpu" finds none.
DeviceInventory FindGpus(std::string_view wanted = "auto");

// What users must be told of a kind. Empty for most.
std::string_view CaveatOf(std::string_view kind);

// Whether its buffers take the memory that the host's processes would otherwise have.
bool UsesHostMemory(std::string_view kind);

struct DeviceName {
  std::string kind;
  int index = 0;

  auto operator<=>(const DeviceName&) const = default;
};

// Takes "cpu", "cuda", "cuda:N", "mps" and "mps:N". Throws kBadInput for any other.
DeviceName ParseDeviceName(std::string_view name);

// Throws kBadInput, with the cause and what to do, if there is no such device.
std::unique_ptr<Device> OpenDevice(std::string_view kind, const DeviceOptions& options = {});

}  // namespace lockstep
