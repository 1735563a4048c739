#pragma once

#include <memory>
#include <optional>
#include <string>

#include "kernels/base/error.h"
#include "kernels/base/os/signals.h"
#include "scheduler/rpc/client.h"

namespace lockstep {

struct WorkerSetup {
  Endpoint coordinator;
  Credentials credentials;
  proto::Seat seat;
  std::string build;
};

// The one worker of this process, from finding the coordinator to its dismissal. The thread is
// never joined, since it may be in a step that nobody wants: the process ends it by exiting.
class WorkerThread {
 public:
  struct End {
    std::optional<Error> error;
    bool orderly = false;  // Every worker of the job has left its transports.
    int exit_code = 0;     // The job's.
  };

  // EventWaiter wakes when it ends.
  explicit WorkerThread(WorkerSetup setup);

  std::optional<End> end() const;
  // Waits for that. A stop signal is passed on to the coordinator, which then ends the whole job at
  // one step, or lets a guest go after one. If it has not been reached yet, or on a second Ctrl-C,
  // this throws kAborted.
  End Await(const EventWaiter& waiter);

 private:
  struct Shared;

  bool PassOn(int signal);

  std::shared_ptr<Shared> shared_;
};

}  // namespace lockstep
