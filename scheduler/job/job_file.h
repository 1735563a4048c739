#pragma once

#include <string>
#include <vector>

#include "proto/job.pb.h"
#include "scheduler/job/origins.h"

namespace lockstep {

namespace proto {
class Machine;
}

inline constexpr int kDaemonPort = 7070;  // For an entry of cluster.hosts that gives none.

struct LoadedJob {
  proto::Job job;
  Origins origins;
};

// Reads a job file, applies `KEY=VALUE` overrides in order, fills in defaults and makes paths
// absolute. Throws kBadInput for anything wrong that shows without opening the job's inputs. For a
// job that will run elsewhere, a relative path that does not lead into `volume` starts from there.
LoadedJob LoadJob(const std::string& path, const std::vector<std::string>& overrides = {},
                  const std::string& volume = "/");

// Reads the description of a cluster's workers. Throws kBadInput.
proto::Machine LoadMachine(const std::string& path);

// A job file with every key written out. Loading it from anywhere gives the same job.
std::string JobToYaml(const proto::Job& job);

}  // namespace lockstep
