#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/device.h"
#include "scheduler/checkpoint/manifest.h"
#include "scheduler/planner/job_model.h"
#include "scheduler/results/commands.h"

namespace lockstep {

// A run's job, with its weights after one step. Faults are kBadInput errors.
class TrainedRun {
 public:
  explicit TrainedRun(const RunChoice& choice);

  const LoadedJob& loaded() const { return loaded_; }
  const proto::Job& job() const { return loaded_.job; }
  const JobModel& model() const { return model_; }
  int64_t step() const { return step_; }

  // With no weights yet. Not for a model whose shape comes from its data.
  std::unique_ptr<Module> BuildModule() const;
  // Whether the run has it, and not only the pretrained model.
  bool HasSaved(const std::string& tensor) const { return layout_.tensors.contains(tensor); }
  // Reads those of the model's tensors, from the run or from the base. It refers to this object.
  TensorSource WeightsFor(const std::vector<NamedTensorType>& tensors) const;
  // The job's kind, if this machine has it.
  std::unique_ptr<Device> OpenItsDevice() const;

 private:
  void OpenCheckpoint(const std::string& folder);
  void OpenFinalWeights(const std::string& path);

  LoadedJob loaded_;
  JobModel model_;
  int64_t step_ = 0;
  StateLayout layout_;
  std::vector<SafetensorsReader> files_;  // By rank.
};

}  // namespace lockstep
