#pragma once

#include <memory>

#include "comm/communicator.h"
#include "comm/group_options.h"
#include "comm/store.h"

namespace lockstep {

// Collectives on host memory, among any of the processes of one mpirun. They are made of MPI's
// sends and receives, which unlike its own collectives can be aborted, and leave the order of a sum
// to us.
std::unique_ptr<Communicator> ConnectMpi(const GroupOptions& options, Store& store);

}  // namespace lockstep
