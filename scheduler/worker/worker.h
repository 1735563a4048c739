#pragma once

#include <memory>

#include "scheduler/worker/arrival.h"
#include "scheduler/worker/generation.h"
#include "scheduler/worker/uplink.h"

namespace lockstep {

// Does what a coordinator says.
class Worker {
 public:
  Worker(WorkerChannel& channel, const proto::Report::Hello& hello);

  // Returns when dismissed, and throws if the coordinator refuses this worker or goes away. Unless
  // the dismissal is orderly, a step may then still be running: the destructor waits for it, but a
  // process can simply exit.
  proto::Command::Dismiss Serve();

  // Any thread may call it.
  void Send(proto::Report report) { uplink_.Send(std::move(report)); }

 private:
  WorkerChannel& channel_;
  Uplink uplink_;
  Belongings belongings_;
  std::unique_ptr<Generation> generation_;
};

}  // namespace lockstep
