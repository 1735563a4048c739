#pragma once

#include <memory>
#include <string>

#include "scheduler/host/host_workers.h"
#include "scheduler/launch/rank.h"
#include "scheduler/worker/worker_thread.h"

namespace lockstep {

namespace proto {
class Job;
}

// The work of one rank. One of the two is set.
struct RankWorkers {
  std::unique_ptr<WorkerThread> own;      // The rank is a worker.
  std::unique_ptr<HostWorkers> children;  // It stands for a host that has several.
};

// Sets what libraries will read from this process's environment. Call it before any thread starts.
void PrepareRank(const proto::Job& job);

RankWorkers StartRankWorkers(const Rank& rank, const proto::Job& job, const std::string& build,
                             const Endpoint& coordinator, const Credentials& credentials);

}  // namespace lockstep
