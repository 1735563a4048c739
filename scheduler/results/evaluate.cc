#include <algorithm>

#include "engine/data/loader.h"
#include "engine/training/replica.h"
#include "engine/training/traced_model.h"
#include "proto/plan.pb.h"
#include "scheduler/job/engine_configs.h"
#include "scheduler/planner/job_data.h"
#include "scheduler/results/trained_run.h"

namespace lockstep {
namespace {

// The job's own may be meant for a whole cluster.
int64_t BatchForOneDevice(const proto::Job& job) {
  constexpr int64_t kMostSamples = 64;
  constexpr int64_t kMostTokens = 2048;
  const int64_t length = std::max<int64_t>(DataConfigOf(job).length, 1);
  const int64_t own =
      job.train().has_micro_batch() ? job.train().micro_batch() : job.train().batch();
  return std::clamp<int64_t>(kMostTokens / length, 1, std::min(own, kMostSamples));
}

}  // namespace

Evaluation EvaluateRun(const RunChoice& choice) {
  const TrainedRun run(choice);
  const proto::Job& job = run.job();
  const std::optional<Dataset> data = OpenDataset(job, Split::kEval);
  if (!data)
    throw BadInput(choice.run, "'s job has no data.eval. Add data.eval=FILES to this command");
  const TracedModel model(run.model().Config(), data->spec(), LossOf(job));
  const ValueLimits limits = {model.classes(), model.vocabulary()};
  data->CheckValues(limits);
  const Sampler sampler = Sampler::ForEvaluation(
      data->size(), BatchForOneDevice(job),
      job.train().has_eval_samples() ? std::optional(job.train().eval_samples()) : std::nullopt);

  Workload workload = {.eval_batches = sampler.BatchSizes(sampler.steps_per_epoch())};
  std::vector<NamedTensorType> tensors;
  for (const ModelTensor& tensor : model.tensors()) {
    tensors.push_back({tensor.name, tensor.type});
    workload.from_file.push_back(tensor.name);
  }
  const Recipe recipe = {
      .loss = LossOf(job), .bf16 = job.train().precision() == "bf16", .optimizer = SgdConfig()};
  const std::unique_ptr<Device> device = run.OpenItsDevice();
  Replica replica(model.Compile(recipe, workload), *device);
  const TensorSource weights = run.WeightsFor(tensors);
  for (const NamedTensorType& tensor : tensors) {
    StateShards{tensor.type}.Deal({}, 0, std::bind_front(weights, tensor.name),
                                  std::bind_front(&Replica::WriteState, &replica, tensor.name));
  }

  Loader loader(*data, sampler,
                {1, sampler.steps_per_epoch(), limits,
                 std::bind_front(&Replica::Share, &replica, Phase::kEvaluate)});
  EvalSums sums;
  for (int64_t i = 0; i < sampler.steps_per_epoch(); ++i) replica.Evaluate(loader.Next(), sums);
  return {EvalMetricsOf(job, run.step(), sampler, sums), data->notes()};
}

}  // namespace lockstep
