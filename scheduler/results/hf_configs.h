#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "scheduler/results/trained_run.h"

// The settings files that transformers and PEFT read, for a run's model.
namespace lockstep {

nlohmann::json ModelConfigJson(const TrainedRun& run);
// `adapted` are the paths of its layers.
nlohmann::json AdapterConfigJson(const TrainedRun& run, const std::vector<std::string>& adapted);
// With the size and the normalization that it was trained with. Null if it has none.
nlohmann::json PreprocessorJson(const TrainedRun& run);

}  // namespace lockstep
