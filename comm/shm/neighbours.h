#pragma once

#include <map>

#include "comm/group_options.h"
#include "comm/shm/inbox.h"
#include "comm/store.h"
#include "kernels/base/os/local_socket.h"

namespace lockstep {

// A rank that shares memory with this one. The sockets carry no data: they wake a rank that sleeps,
// and close when it dies.
struct Neighbour {
  Inbox inbox;
  LocalSocket to;
  LocalSocket from;
};

struct Neighbourhood {
  Inbox inbox;
  std::map<int, Neighbour> neighbours;  // By rank. They are each other's too.
};

// Blocks until every rank of the group has called it. A rank that can have no shared memory warns,
// and is nobody's neighbour.
Neighbourhood MeetNeighbours(const GroupOptions& options, Store& store);

}  // namespace lockstep
