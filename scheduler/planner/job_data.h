#pragma once

#include <cstdint>
#include <optional>

#include "engine/data/dataset.h"
#include "engine/data/sampler.h"
#include "proto/control.pb.h"
#include "proto/job.pb.h"

// What the coordinator and the workers both work out from a job, and must agree on.
namespace lockstep {

class JobModel;
struct EvalSums;

SampleNeeds NeedsOf(const proto::Job& job, const JobModel& model);

// Nothing for the evaluation set of a job that has none.
std::optional<Dataset> OpenDataset(const proto::Job& job, Split split);

proto::EvalMetrics EvalMetricsOf(const proto::Job& job, int64_t step, const Sampler& sampler,
                                 const EvalSums& sums);

// Which samples each step takes, and when the model is evaluated.
class Timetable {
 public:
  // `eval_samples` is the evaluation set's size, or 0 if there is none. Evaluation takes batches of
  // `eval_batch`, by default the job's.
  Timetable(const proto::Job& job, int64_t train_samples, int64_t eval_samples,
            std::optional<int64_t> eval_batch = std::nullopt);

  int64_t steps() const { return steps_; }
  const Sampler& train() const { return train_; }
  const std::optional<Sampler>& eval() const { return eval_; }

  bool EvaluatesAfter(int64_t step) const;

 private:
  Sampler train_;
  std::optional<Sampler> eval_;
  int64_t steps_;
  int64_t eval_every_;  // 0: not set.
  bool eval_each_epoch_;
};

}  // namespace lockstep
