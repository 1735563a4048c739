#pragma once

#include <memory>

#include "comm/communicator.h"
#include "comm/group_options.h"
#include "comm/store.h"

namespace lockstep {

// Collectives on host memory: through shared memory inside a host, and over Gloo between hosts.
std::unique_ptr<Communicator> ConnectShm(const GroupOptions& options, Store& store);

}  // namespace lockstep
