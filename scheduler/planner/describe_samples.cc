#include "scheduler/planner/describe_samples.h"

#include "scheduler/planner/at_key.h"
#include "scheduler/planner/complete_job.h"
#include "scheduler/planner/job_data.h"
#include "scheduler/planner/job_model.h"

namespace lockstep {

SampleDescription DescribeSamples(const std::string& job_file, std::vector<std::string> overrides,
                                  bool has_own_loss) {
  overrides.insert(overrides.end(), {"model.type=traced", "model.path=/"});
  LoadedJob loaded = LoadJob(job_file, overrides);
  proto::Job& job = loaded.job;
  job.mutable_model()->mutable_traced()->clear_path();
  CompleteFromInputs(loaded, std::nullopt);
  const JobModel model(job);
  SampleNeeds needs = NeedsOf(job, model);
  if (has_own_loss) needs.SuitOwnLoss();
  const Dataset data =
      AtKey(loaded, "data.train", [&] { return Dataset(model.Data(), Split::kTrain, needs); });
  return {job.output(), data.spec(), {job.model().freeze().begin(), job.model().freeze().end()}};
}

}  // namespace lockstep
