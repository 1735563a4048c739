#pragma once

#include <string>
#include <vector>

#include "engine/data/batch.h"

namespace lockstep {

// What a front end needs to know of a job before it can trace the job's model.
struct SampleDescription {
  std::string output;  // The run directory, absolute.
  SampleSpec spec;
  std::vector<std::string> freeze;
};

// The job's model section may be missing. Throws kBadInput for a bad job or bad data.
SampleDescription DescribeSamples(const std::string& job_file, std::vector<std::string> overrides,
                                  bool has_own_loss);

}  // namespace lockstep
