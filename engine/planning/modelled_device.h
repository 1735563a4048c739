#pragma once

#include <memory>

#include "kernels/device.h"

namespace lockstep {

// Stands for a GPU that this process does not have, so that a plan's memory can be laid out for it.
// It takes operands as they lie, its kernels need no scratch, and it runs nothing.
std::unique_ptr<Device> MakeModelledDevice();

}  // namespace lockstep
