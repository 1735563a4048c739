#pragma once

#include <string>
#include <vector>

#include "proto/job.pb.h"
#include "scheduler/job/origins.h"

namespace lockstep {

struct LoadedJob {
  proto::Job job;
  Origins origins;
};

// Reads a job file, applies `KEY=VALUE` overrides in order, fills in defaults and makes paths
// absolute. Throws kBadInput for anything wrong that shows without opening the job's inputs.
LoadedJob LoadJob(const std::string& path, const std::vector<std::string>& overrides = {});

// A job file with every key written out. Loading it from anywhere gives the same job.
std::string JobToYaml(const proto::Job& job);

}  // namespace lockstep
