#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/data/batch.h"
#include "engine/models/model_config.h"
#include "engine/sharding/parallelism.h"
#include "engine/training/recipe.h"

namespace lockstep {

enum class MaskKind : uint8_t;
class Module;
struct Graph;
struct Training;
namespace proto {
class Plan;
}

struct ModelTensor {
  std::string name;
  TensorType type;
  bool trainable = true;  // False for running statistics.
  bool used = true;       // Whether the loss has a gradient for it.
};

// What a job runs on.
struct Workload {
  Parallelism mesh;
  std::vector<int64_t> train_batches;  // Every size of global batch that will occur.
  std::vector<int64_t> eval_batches;
  std::vector<std::string> from_file;  // Model tensors whose first value the caller writes.
  bool first_ranks_only = false;       // As ProgramsWanted has it.
};

// A model with its loss, checked against the data's shapes. It holds no weights, so it can plan
// a model that this process has no room for.
class TracedModel {
 public:
  // Throws kBadInput if the model, the samples and the loss do not fit each other.
  TracedModel(const ModelConfig& config, const SampleSpec& samples, Loss loss);
  TracedModel(std::unique_ptr<Module> module, const SampleSpec& samples, Loss loss);
  ~TracedModel();

  // Parameters and buffers, in the order of PyTorch's state_dict. A tied one appears once.
  const std::vector<ModelTensor>& tensors() const { return tensors_; }
  // Cross-entropy's targets must be below this, or be kIgnoredTarget.
  std::optional<int64_t> classes() const { return classes_; }
  // Inputs that index an embedding must be below this.
  std::optional<int64_t> vocabulary() const { return vocabulary_; }

  // By block, which is what a pipeline stage is made of: the module that it starts with.
  const std::vector<std::string>& blocks() const { return blocks_; }

  // Settles what is trained and where the state lies. The result refers to this object. Throws
  // kBadInput if nothing is trained, or the model cannot be cut into those stages.
  Training Arrange(const Recipe& recipe, const Parallelism& mesh) const;

  // Traces, differentiates, adds the optimizer and partitions. Throws kBadInput if some batch
  // cannot be trained, as one value per channel cannot under batch norm.
  proto::Plan Compile(const Recipe& recipe, const Workload& workload) const;

 private:
  std::unique_ptr<Module> module_;
  SampleSpec samples_;
  Loss loss_;
  mutable std::map<int, MaskKind> masks_;  // As Recognize keeps them.
  mutable std::map<int, MaskKind> eval_masks_;
  mutable bool has_eval_masks_ = false;
  std::unique_ptr<Graph> forward_;  // For training, on two samples.
  std::vector<std::string> blocks_;
  std::vector<ModelTensor> tensors_;
  std::optional<int64_t> classes_;
  std::optional<int64_t> vocabulary_;
};

}  // namespace lockstep
