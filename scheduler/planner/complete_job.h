#pragma once

#include <optional>

#include "scheduler/job/job_file.h"

namespace lockstep {

// Fills in the keys whose defaults lie in the model's files or in the data: the hub's commit, the
// classes, the length, and the images' size and normalization. It downloads what that takes.
// `earlier` is the job of the run that this one resumes, whose commit and date it keeps. Throws
// kBadInput, starting with the place in the job file.
void CompleteFromInputs(LoadedJob& loaded, const std::optional<proto::Job>& earlier = std::nullopt);

}  // namespace lockstep
