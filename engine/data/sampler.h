#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/data/batch.h"
#include "engine/data/data_config.h"

namespace lockstep {

// Says which samples make up each step's global batch. It has no state: the answer depends only
// on the seed and the step. Steps count from 1 and run on through the epochs.
class Sampler {
 public:
  // Follows `shuffle` and `drop_last`. Throws kBadInput if `drop_last` leaves no batch.
  static Sampler ForTraining(const DataConfig& config, int64_t samples, int64_t batch,
                             uint64_t seed);
  // Steps 1 to steps_per_epoch() hold the first `cap` samples, or all, once each in file order.
  static Sampler ForEvaluation(int64_t samples, int64_t batch, std::optional<int64_t> cap);

  uint64_t seed() const { return seed_; }
  int64_t samples_per_epoch() const { return used_; }
  int64_t steps_per_epoch() const { return (used_ - 1) / batch_ + 1; }

  int64_t BatchSize(int64_t step) const;
  // The distinct sizes among steps 1 to `steps`, largest first.
  std::vector<int64_t> BatchSizes(int64_t steps) const;

  // Sets `samples` to the indices at `range` of that step's global batch.
  void Indices(int64_t step, SampleRange range, std::vector<int64_t>& samples) const;

 private:
  Sampler(int64_t samples, int64_t used, int64_t batch);

  int64_t samples_;
  int64_t used_;  // Samples an epoch.
  int64_t batch_;
  uint64_t seed_ = 0;
  bool shuffle_ = false;
};

}  // namespace lockstep
