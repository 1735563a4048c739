#pragma once

#include <optional>
#include <string>

#include "scheduler/job/job_file.h"
#include "scheduler/render/render.h"

namespace lockstep {

// What a job asks of a scheduler.
struct NodeRequest {
  // The job's, as a DNS label with room for a suffix. It has a checksum if it had to be changed.
  std::string name;
  int nodes = 1;
  int gpus_per_node = 0;
  int grace_seconds = 0;
  std::optional<int> metrics_port;

  int workers_per_node() const { return gpus_per_node > 0 ? gpus_per_node : 1; }
};

// Throws kBadInput if the flags are out of range, or are at odds with the job.
NodeRequest RequestNodes(const RenderRequest& request, const LoadedJob& loaded);

}  // namespace lockstep
