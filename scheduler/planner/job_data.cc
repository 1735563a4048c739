#include "scheduler/planner/job_data.h"

#include <algorithm>
#include <cmath>

#include "engine/training/replica.h"
#include "scheduler/job/engine_configs.h"
#include "scheduler/planner/job_model.h"

namespace lockstep {

SampleNeeds NeedsOf(const proto::Job& job, const JobModel& model) {
  if (HasModelFile(job)) {
    const proto::Data& data = job.data();
    SampleNeeds needs = {.token_inputs = data.has_text() || data.has_tokens() || data.has_jsonl(),
                         .class_targets = LossOf(job) == Loss::kCrossEntropy,
                         .text_labels = !data.jsonl().labels().empty(),
                         .inputs_as_stored = true};
    if (model.file() != nullptr && model.file()->has_loss()) needs.SuitOwnLoss();
    return needs;
  }
  const std::optional<Pretrained>& pretrained = model.pretrained();
  return {.token_inputs = model.takes_tokens(),
          .class_targets = LossOf(job) == Loss::kCrossEntropy,
          .text_labels = pretrained && (job.model().pretrained().has_classes() ||
                                        pretrained->family().language_class.empty())};
}

std::optional<Dataset> OpenDataset(const proto::Job& job, Split split) {
  if (split == Split::kEval && !DataConfigOf(job).eval) return std::nullopt;
  const JobModel model(job);
  return Dataset(model.Data(), split, NeedsOf(job, model));
}

proto::EvalMetrics EvalMetricsOf(const proto::Job& job, int64_t step, const Sampler& sampler,
                                 const EvalSums& sums) {
  proto::EvalMetrics metrics;
  metrics.set_step(step);
  metrics.set_loss(sums.loss / sums.targets);
  if (LossOf(job) != Loss::kMse && !std::isnan(sums.correct))
    metrics.set_accuracy(sums.correct / sums.targets);
  metrics.set_samples(sampler.samples_per_epoch());
  return metrics;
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
