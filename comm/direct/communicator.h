#pragma once

#include <chrono>
#include <memory>

#include "comm/communicator.h"
#include "comm/direct/mesh.h"

namespace lockstep {

// Every collective, on host memory, over a mesh. Sums have the same bits whatever the mesh. It
// blocks until all the ranks have one. Each collective gets `deadline`.
std::unique_ptr<Communicator> CommunicateOver(std::unique_ptr<Mesh> mesh,
                                              std::chrono::milliseconds deadline);

}  // namespace lockstep
