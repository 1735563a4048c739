#pragma once

#include <string>
#include <vector>

#include "scheduler/coordinator/outcome.h"

namespace lockstep {

struct LaunchRequest {
  std::string job_file;
  std::vector<std::string> overrides;  // KEY=VALUE
  bool fresh = false;
};

// Checks a job, then trains it on this machine. A job that is refused throws kBadInput, with no
// worker started and nothing written.
Outcome Launch(const LaunchRequest& request);

}  // namespace lockstep
