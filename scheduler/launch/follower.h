#pragma once

#include "scheduler/launch/launch.h"

namespace lockstep {

// What every rank but 0 does: it finds the coordinator, and works for it. Returns its exit code.
// That is 0 once it is dismissed, however the job went: rank 0 says so, and a launcher that saw
// another rank fail first would kill it before it could.
int Follow(const LaunchRequest& request, const Rank& rank);

}  // namespace lockstep
