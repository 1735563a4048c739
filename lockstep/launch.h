#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/nn/module.h"

namespace lockstep {

struct LaunchOptions {
  // Each is KEY=VALUE, as on trainctl's command line.
  std::vector<std::string> overrides;
  // In place of the job's train.loss. A scalar is the mean over the batch's samples. Any other
  // tensor holds terms, of which the job takes the mean.
  std::function<Tensor(const Tensor& outputs, const Tensor& targets)> loss;
  // trainctl's flags of those names.
  bool fresh = false;
  bool allow_change = false;
  // The program's path, or its name on PATH.
  std::string trainctl = "trainctl";
};

// What a run directory held when its launch ended. The figures are those of metrics.jsonl.
struct TrainingRun {
  struct Step {
    int64_t step = 0;
    double loss = 0;
    double learning_rate = 0;
    double gradient_norm = 0;
  };
  struct Evaluation {
    int64_t step = 0;
    double loss = 0;
    std::optional<double> accuracy;
  };

  std::string folder;
  std::vector<Step> steps;
  std::vector<Evaluation> evaluations;
  // The file of final weights, for LoadWeights. Empty if `trainctl stop` ended the run early.
  std::string weights;
};

// Traces the module, trains it as the job's model, and waits. The job starts from the module's
// values, or else from its initializers, and leaves the module as it is. Launching the same again
// resumes. Throws an Error if the module cannot be traced, or the job fails.
TrainingRun Launch(Module& module, const std::string& job_file, const LaunchOptions& options = {});

}  // namespace lockstep
