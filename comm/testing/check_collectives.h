#pragma once

#include "comm/communicator.h"
#include "kernels/device.h"

namespace lockstep {

// Runs every collective on the device's buffers, in every type and with parts that are equal,
// unequal and empty, and throws kFailed at the first wrong element. Every rank must call it.
void CheckCollectives(Communicator& communicator, Device& device);

}  // namespace lockstep
