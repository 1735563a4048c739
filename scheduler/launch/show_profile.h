#pragma once

#include <map>
#include <string>

#include "scheduler/report/reporter.h"

namespace lockstep {

// Prints the tables, and writes the profile's two files, if every worker has sent its serialized
// proto::Profile. A failure is only a warning.
void ShowProfile(const std::map<int, std::string>& by_rank, const JobStatus& status,
                 const RunPaths& paths, Reporter& reporter);

}  // namespace lockstep
