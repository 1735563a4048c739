#include "scheduler/planner/plan_job.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_join.h"
#include "engine/formats/gzip.h"
#include "proto/control.pb.h"
#include "proto/plan.pb.h"
#include "scheduler/job/engine_configs.h"
#include "scheduler/planner/inputs.h"
#include "scheduler/planner/job_data.h"
#include "scheduler/planner/weights_file.h"

namespace lockstep {
namespace {

// Runs a part of the engine, which knows no job file, and puts `key`'s place before its complaint.
template <typename Action>
auto AtKey(const LoadedJob& loaded, std::string_view key, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    const std::string_view message = error.what();
    for (int layer = 0; layer < loaded.job.model().sequential().layers_size(); ++layer) {
      // A layer names its own place.
      if (message.starts_with(loaded.origins.Of(absl::StrCat("model.layers.", layer)) + ":")) throw;
    }
    throw loaded.origins.ErrorAt(key, message);
  }
}

std::vector<std::string> ParameterNames(const TracedModel& model) {
  std::vector<std::string> names;
  for (const ModelTensor& tensor : model.tensors()) {
    if (tensor.trainable) names.push_back(tensor.name);
  }
  return names;
}

// Checks both data sets against the model, and notes what workers need to know of them.
void CheckData(const LoadedJob& loaded, const Dataset& train, const TracedModel& model,
               proto::Work& work) {
  const ValueLimits limits = {.classes = model.classes(), .vocabulary = model.vocabulary()};
  if (limits.classes) work.set_classes(*limits.classes);
  if (limits.vocabulary) work.set_vocabulary(*limits.vocabulary);
  AtKey(loaded, "data.train", [&] { train.CheckValues(limits); });
  work.set_train_samples(train.size());
  AtKey(loaded, "data.eval", [&] {
    const std::optional<Dataset> eval = OpenDataset(loaded.job, Split::kEval);
    if (!eval) return;
    eval->CheckSameSpec(train);
    eval->CheckValues(limits);
    work.set_eval_samples(eval->size());
  });
}

void CheckWeights(const LoadedJob& loaded, const TracedModel& model, proto::Work& work) {
  const proto::Model& config = loaded.job.model();
  if (!config.has_weights()) return;
  const auto names = AtKey(loaded, "model.weights", [&] {
    return MatchWeights(config.weights(), model.tensors(),
                        config.has_gpt2() ? WeightNaming::kGpt2 : WeightNaming::kExact);
  });
  for (const auto& [name, name_in_file] : names) {
    proto::Work::Source& source = *work.add_sources();
    source.set_name(name);
    source.set_name_in_file(name_in_file);
  }
}

Workload WorkloadOf(const Timetable& timetable, const proto::Work& work, int workers) {
  Workload workload = {.replicas = workers,
                       .train_batches = timetable.train().BatchSizes(timetable.steps())};
  if (const std::optional<Sampler>& eval = timetable.eval()) {
    workload.eval_batches = eval->BatchSizes(eval->steps_per_epoch());
  }
  for (const proto::Work::Source& source : work.sources()) {
    workload.from_file.push_back(source.name());
  }
  return workload;
}

}  // namespace

PlannedJob PlanJob(const LoadedJob& loaded, int workers) {
  const proto::Job& job = loaded.job;
  const Dataset train =
      AtKey(loaded, "data.train", [&] { return OpenDataset(job, Split::kTrain).value(); });
  const ModelConfig config = ModelConfigOf(job, loaded.origins);
  const TracedModel model =
      AtKey(loaded, "model", [&] { return TracedModel(config, train.spec(), LossOf(job)); });
  const Recipe recipe = RecipeOf(job, ParameterNames(model), loaded.origins);

  proto::Work work;
  CheckData(loaded, train, model, work);
  CheckWeights(loaded, model, work);
  RecordInputs(job, work);
  const Timetable timetable = AtKey(loaded, "train.batch", [&] {
    return Timetable(job, work.train_samples(), work.eval_samples(), workers);
  });
  work.set_job(job.SerializeAsString());
  work.set_plan(AtKey(loaded, "train.batch", [&] {
    return Deflate(model.Compile(recipe, WorkloadOf(timetable, work, workers)).SerializeAsString());
  }));

  PlannedJob planned = {
      .work = work.SerializeAsString(), .steps = timetable.steps(), .tensors = model.tensors()};
  if (auto warning = UnusedParametersWarning(planned.tensors)) planned.warnings.push_back(*warning);
  return planned;
}

std::optional<std::string> UnusedParametersWarning(const std::vector<ModelTensor>& tensors) {
  std::vector<std::string> unused;
  for (const ModelTensor& tensor : tensors) {
    if (tensor.trainable && !tensor.used) unused.push_back(tensor.name);
  }
  if (unused.empty()) return std::nullopt;
  return "the loss does not use these parameters, so they keep their first values: " +
         absl::StrJoin(unused, ", ");
}

}  // namespace lockstep
