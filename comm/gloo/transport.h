#pragma once

#include <memory>

#include "comm/communicator.h"
#include "comm/group_options.h"
#include "comm/store.h"

// Collectives on host memory over Gloo's TCP pairs. A build without Gloo has both functions too.
namespace lockstep {

std::string CheckGloo();
std::unique_ptr<Communicator> ConnectGloo(const GroupOptions& options, Store& store);

}  // namespace lockstep
