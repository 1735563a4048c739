#pragma once

#include <span>
#include <string>

#include "kernels/device.h"
#include "kernels/testing/cases.h"

namespace lockstep::kernel_testing {

// What the device would be asked to prepare. Throws if it chooses what it may not.
KernelSpec ChooseSpec(const Device& device, const Case& test);

// Runs a case on each device, in the layouts that it chooses, and says how the first one that
// breaks the contract of its kernel does so. Empty if none does. A kernel must match the
// reference, give the same bits when run again elsewhere in memory, rely on nothing in its outputs
// or scratch, and write nowhere else. For a reproducible case, all devices must give the same bits.
std::string FindFault(std::span<Device* const> devices, const Case& test);

}  // namespace lockstep::kernel_testing
