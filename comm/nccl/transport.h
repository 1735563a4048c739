#pragma once

#include <string>

#include "comm/transport_plugin.h"

namespace lockstep {

// The device is a CUDA one, and no other rank of the group has its GPU.
std::unique_ptr<Communicator> ConnectNccl(const GroupOptions& options, Store& store,
                                          Device& device);

std::string NcclVersion();

}  // namespace lockstep
