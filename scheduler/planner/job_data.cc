#include "scheduler/planner/job_data.h"

#include <algorithm>

#include "scheduler/job/engine_configs.h"

namespace lockstep {

std::optional<Dataset> OpenDataset(const proto::Job& job, Split split) {
  const DataConfig config = DataConfigOf(job);
  if (split == Split::kEval && !config.eval) return std::nullopt;
  return Dataset(config, split,
                 {.token_inputs = job.model().has_gpt2() || job.model().has_llama(),
                  .class_targets = LossOf(job) == Loss::kCrossEntropy});
}

Timetable::Timetable(const proto::Job& job, int64_t train_samples, int64_t eval_samples,
                     std::optional<int64_t> eval_batch)
    : train_(
          Sampler::ForTraining(DataConfigOf(job), train_samples, job.train().batch(), job.seed())),
      steps_(job.train().has_steps() ? job.train().steps()
                                     : job.train().epochs() * train_.steps_per_epoch()),
      eval_every_(job.train().eval_every()),
      eval_each_epoch_(job.train().has_epochs()) {
  if (eval_samples == 0) return;
  const proto::Train& train = job.train();
  eval_ = Sampler::ForEvaluation(
      eval_samples, eval_batch.value_or(train.batch()),
      train.has_eval_samples() ? std::optional(train.eval_samples()) : std::nullopt);
}

bool Timetable::EvaluatesAfter(int64_t step) const {
  return eval_ && (step == steps_ || (eval_every_ > 0 && step % eval_every_ == 0) ||
                   (eval_each_epoch_ && step % train_.steps_per_epoch() == 0));
}

}  // namespace lockstep
