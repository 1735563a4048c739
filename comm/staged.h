#pragma once

#include <memory>

#include "comm/communicator.h"
#include "kernels/device.h"

namespace lockstep {

// Carries a device's buffers over a transport for the host's, through the device's mirrors. Start
// blocks until the data is on the host, and Wait until it is on its way back.
std::unique_ptr<Communicator> StageThroughHost(std::unique_ptr<Communicator> host, Device& device);

}  // namespace lockstep
