#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/data/batch.h"
#include "engine/data/data_config.h"

namespace lockstep {

class Source;

enum class Split : uint8_t { kTrain, kEval };

// The types that the model and the loss take.
struct SampleNeeds {
  bool token_inputs = false;  // i32 for an embedding (gpt2); otherwise f32.
  bool class_targets = true;  // i32 for cross-entropy; otherwise f32.
  bool text_labels = false;   // A text has one label, and not a target for each token.
  // Arrays of integers give i32, and others f32, whatever the above say.
  bool inputs_as_stored = false;
  bool targets_as_stored = false;

  // Labels and tokens stay integers too.
  void SuitOwnLoss() { targets_as_stored = class_targets = true; }
};

// What integer fields must stay below. The model's trace supplies both.
struct ValueLimits {
  std::optional<int64_t> classes;     // Targets, which may also be -100.
  std::optional<int64_t> vocabulary;  // Inputs.
};

// With a sample's position in its global batch, these fix its augmentation.
struct StepKey {
  uint64_t seed = 0;
  int64_t step = 1;
};

// An index of samples of one shape. Any thread may read it. Faults in the files are kBadInput
// errors that name the file and the cause.
class Dataset {
 public:
  // Checks each file's header and size, and inflates compressed ones. Of text it makes tokens,
  // unless the cache has them. A data set is never empty. kEval needs `config.eval`.
  Dataset(const DataConfig& config, Split split, SampleNeeds needs);
  Dataset(Dataset&&) noexcept;
  Dataset& operator=(Dataset&&) noexcept;
  ~Dataset();

  int64_t size() const;
  const SampleSpec& spec() const;
  // The classes' names in order, if the data has them.
  const std::vector<std::string>& labels() const;
  // What the user should know, such as how many samples were cut short or skipped.
  const std::vector<std::string>& notes() const;
  // What it keeps in memory, as it does with a compressed file. Mapped files are not counted, since
  // the system takes their pages back when it needs them.
  int64_t held_bytes() const;

  // Throws unless these samples have the fields and shapes of the training set's.
  void CheckSameSpec(const Dataset& train) const;

  // Throws at the first label or token that is out of range, among the first kScannedValues of
  // each field. Read checks the rest as it meets them.
  static constexpr int64_t kScannedValues = int64_t{1} << 28;
  void CheckValues(const ValueLimits& limits) const;

  // Fills `batch.fields` with `samples`, which lie at `batch.range` of their global batch.
  void Read(std::span<const int64_t> samples, const ValueLimits& limits, StepKey key,
            Batch& batch) const;

 private:
  std::unique_ptr<Source> source_;
};

}  // namespace lockstep
