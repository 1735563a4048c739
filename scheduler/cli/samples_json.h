#pragma once

#include <string>

#include "scheduler/planner/describe_samples.h"

namespace lockstep {

// The one line that `trainctl samples` prints, for the C++ and Python libraries. Throws kBadInput
// if a path or a name is not UTF-8.
std::string SamplesJson(const SampleDescription& description);

}  // namespace lockstep
