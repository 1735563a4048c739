#pragma once

#include <optional>

#include "scheduler/coordinator/job_status.h"
#include "scheduler/report/run_paths.h"

// A run as another process sees it, perhaps from another host, through its directory alone.
namespace lockstep {

// Nothing if the folder has no status.json that can be read.
std::optional<JobStatus> ReadStatus(const RunPaths& paths);

// Whether a launch on another machine is keeping this status up to date. Its lock may not show
// here.
bool IsLiveElsewhere(const RunPaths& paths, const JobStatus& status);

struct RunState {
  JobStatus status;  // A launch that died without a word shows as failed.
  bool live = false;
};

// Throws kBadInput if the folder is no run directory.
RunState InspectRun(const RunPaths& paths);

}  // namespace lockstep
