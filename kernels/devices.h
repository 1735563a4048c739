#pragma once

#include <memory>
#include <string_view>

#include "kernels/device.h"

namespace lockstep {

struct DeviceOptions {
  int threads = 0;  // For devices that compute on the host. 0: as many as this process may use.
};

// Opens "cpu" or "reference". Throws for any other name.
std::unique_ptr<Device> OpenDevice(std::string_view name, const DeviceOptions& options = {});

}  // namespace lockstep
