#pragma once

#include <memory>
#include <optional>

#include "scheduler/worker/generation.h"
#include "scheduler/worker/uplink.h"

namespace lockstep {

// Does what a coordinator says.
class Worker {
 public:
  // `slot` says which of a launcher's workers this is.
  Worker(WorkerChannel& channel, std::optional<int> slot);

  // Returns when dismissed, and throws if the coordinator refuses this worker or goes away. A step
  // may then still be running: the destructor waits for it, but a process can simply exit.
  void Serve();

 private:
  WorkerChannel& channel_;
  Uplink uplink_;
  std::unique_ptr<Generation> generation_;
};

}  // namespace lockstep
