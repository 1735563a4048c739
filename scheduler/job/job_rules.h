#pragma once

#include "scheduler/job/job_file.h"

namespace lockstep {

// Checks the keys that depend on each other, and fills in the defaults that do.
void ApplyRules(LoadedJob& loaded);

}  // namespace lockstep
