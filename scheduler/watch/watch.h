#pragma once

#include <ostream>
#include <string>

#include "scheduler/report/run_state.h"

// Living with a job through its run directory, from any host that sees it. All throw kBadInput if
// the folder is not one.
namespace lockstep {

std::string StatusText(const JobStatus& status);
// "done at step 20 of 20", or the like, with any error.
std::string Summary(const JobStatus& status);

// Prints the lines of every process's log, in order of time. With `follow`, until the run ends.
void PrintLogs(const RunPaths& paths, bool follow, std::ostream& out);

// Both return the run's last status.
JobStatus AwaitEnd(const RunPaths& paths);
JobStatus StopRun(const RunPaths& paths);

}  // namespace lockstep
