#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/training/traced_model.h"
#include "scheduler/job/job_file.h"

namespace lockstep {

struct PlannedJob {
  std::string work;  // A serialized proto::Work.
  int64_t steps = 0;
  std::vector<ModelTensor> tensors;  // What model.safetensors will hold.
  std::vector<std::string> warnings;
};

// Checks a job against its data and its weights, and compiles it for that many workers. It writes
// nothing. Throws kBadInput, starting with the place in the job file.
PlannedJob PlanJob(const LoadedJob& loaded, int workers);

// Names, each once, the parameters that the loss does not use; nothing if it uses them all.
std::optional<std::string> UnusedParametersWarning(const std::vector<ModelTensor>& tensors);

}  // namespace lockstep
