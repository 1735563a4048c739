#include "engine/data/sampler.h"

#include <algorithm>

#include "engine/data/permutation.h"
#include "glog/logging.h"
#include "kernels/base/error.h"

namespace lockstep {

Sampler::Sampler(int64_t samples, int64_t used, int64_t batch)
    : samples_(samples), used_(used), batch_(batch) {
  CHECK(samples > 0 && used > 0 && batch > 0);
}

Sampler Sampler::ForTraining(const DataConfig& config, int64_t samples, int64_t batch,
                             uint64_t seed) {
  Sampler sampler(samples, samples, batch);
  if (config.drop_last) {
    if (batch > samples) {
      throw BadInput("data.drop_last leaves nothing to train on: train.batch is ", batch,
                     ", but data.train has only ", samples, " samples");
    }
    sampler.used_ -= samples % batch;
  }
  sampler.seed_ = seed;
  sampler.shuffle_ = config.shuffle;
  return sampler;
}

Sampler Sampler::ForEvaluation(int64_t samples, int64_t batch, std::optional<int64_t> cap) {
  return {samples, std::min(samples, cap.value_or(samples)), batch};
}

int64_t Sampler::BatchSize(int64_t step) const {
  return std::min(batch_, used_ - (step - 1) % steps_per_epoch() * batch_);
}

std::vector<int64_t> Sampler::BatchSizes(int64_t steps) const {
  if (steps < 1) return {};
  const int64_t first = BatchSize(1);
  const int64_t last = BatchSize(std::min(steps, steps_per_epoch()));
  return first == last ? std::vector{first} : std::vector{first, last};
}

void Sampler::Indices(int64_t step, SampleRange range, std::vector<int64_t>& samples) const {
  CHECK(step >= 1 && range.begin >= 0 && range.size() >= 0 && range.end <= BatchSize(step));
  samples.resize(range.size());
  const int64_t first = (step - 1) % steps_per_epoch() * batch_;
  for (int64_t i = 0; i < std::ssize(samples); ++i) samples[i] = first + range[i];
  if (!shuffle_) return;
  const Permutation order(samples_, seed_, (step - 1) / steps_per_epoch());
  for (int64_t& sample : samples) sample = order(sample);
}

}  // namespace lockstep
