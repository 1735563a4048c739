#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "comm/communicator.h"
#include "comm/group_options.h"
#include "comm/store.h"

namespace lockstep {

class Device;

// Throws kBadInput, with the reason, if this build cannot use the transport ("shm", "gloo", "mpi"
// or "nccl"). Otherwise returns its library's version, if it has a library.
std::string CheckTransport(std::string_view name);

// Joins a group, and blocks until all its ranks have. Its buffers are the device's, or with none
// the host's. The store and the device must outlive the result.
std::unique_ptr<Communicator> Connect(std::string_view transport, const GroupOptions& options,
                                      Store& store, Device* device = nullptr);

// Ends this process's use of them, after its last collective. Every process of the job must call
// it, or none: MPI waits for them all, and mpirun takes an exit without it for a failure.
void FinishTransports();

}  // namespace lockstep
