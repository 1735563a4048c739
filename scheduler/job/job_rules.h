#pragma once

#include "scheduler/job/job_file.h"

namespace lockstep {

// Checks the keys that depend on each other, and fills in the defaults that do.
void ApplyRules(LoadedJob& loaded);

inline constexpr int kMostJobWorkers = 1024;

// The product of the mesh's sizes that the job gives.
int GivenWorkers(const proto::Parallel& parallel);
// Throws kBadInput unless those can make that many workers. `cause` completes "but".
void CheckLayout(const LoadedJob& loaded, int workers, const std::string& cause);

}  // namespace lockstep
