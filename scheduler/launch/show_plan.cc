#include "scheduler/launch/show_plan.h"

#include "kernels/base/os/cpus.h"
#include "kernels/devices.h"
#include "proto/plan.pb.h"
#include "scheduler/job/job_rules.h"
#include "scheduler/launch/launcher.h"
#include "scheduler/planner/complete_job.h"
#include "scheduler/planner/plan_job.h"
#include "scheduler/planner/plan_report.h"

namespace lockstep {
namespace {

std::string Show(JobPlanner& planner, const Workforce& workforce, PlanRequest::Form form) {
  const PlanReport report = {planner.model(), workforce, planner.Choose(workforce)};
  if (form == PlanRequest::Form::kDot)
    return PlanDot(planner.Compile(report.choice.chosen, /*first_ranks_only=*/true));
  return form == PlanRequest::Form::kJson ? PlanJson(report) : PlanText(report);
}

ShownPlan ForDescribedCluster(const LoadedJob& loaded, const PlanRequest& request) {
  proto::Machine machine = LoadMachine(request.cluster_file);
  const proto::Cluster& cluster = loaded.job.cluster();
  if (cluster.has_memory()) machine.set_memory(cluster.memory());
  const int given = GivenWorkers(loaded.job.parallel());
  int workers =
      loaded.job.parallel().has_data() ? given : std::max(given, machine.workers_per_host());
  if (cluster.has_workers()) workers = cluster.workers();
  CheckLayout(loaded, workers,
              absl::StrCat("a host of ", request.cluster_file, " has ", workers, " workers"));
  machine.set_workers_per_host(std::min(workers, machine.workers_per_host()));
  JobPlanner planner(loaded, machine.device(), JobPlanner::Inputs::kOnlyForShapes);
  return {Show(planner, {machine, workers, std::max(cluster.threads(), 1)}, request.form)};
}

// Only workers can measure other hosts.
proto::Machine StandInFor(const Crew& crew, const proto::Job& job, const std::string& build) {
  if (crew.device != "cpu" && InspectDevices(crew.device).devices.empty()) {
    throw BadInput(
        "these hosts have not been measured, and this one has no GPU to stand in for theirs. "
        "Launch a "
        "short job on them first, or describe them with --cluster FILE");
  }
  const Crew one = {
      .device = crew.device,
      .threads = std::max(UsableCpus() / crew.workers_per_host, 1),
      .host_memory = UsableMemory() / crew.workers_per_host,
      .hardware = crew.hardware,
      .site = absl::StrCat("a stand-in for one of ", crew.workers_per_host, " on ", crew.hardware)};
  proto::Machine machine =
      MachineOf(one, job, build, [&](const auto& survey) { return SurveyHere(one, survey); });
  machine.set_workers_per_host(crew.workers_per_host);
  return machine;
}

}  // namespace

ShownPlan ShowPlan(const PlanRequest& request) {
  LoadedJob loaded = LoadJob(request.job_file, request.overrides);
  CompleteFromInputs(loaded);
  if (!request.cluster_file.empty()) return ForDescribedCluster(loaded, request);
  const bool is_local = loaded.job.cluster().hosts().empty();
  const Staffing staffing =
      (is_local ? LaunchLocally(loaded) : LaunchOnDaemons(loaded, request.build))->Staff();
  const Crew& crew = staffing.crew;
  JobPlanner planner(loaded, crew.device);
  ShownPlan shown = {.warnings = planner.notes()};
  if (staffing.warning) shown.warnings.push_back(*staffing.warning);
  for (const std::string& warning : planner.warnings()) shown.warnings.push_back(warning);
  const bool is_known = is_local || HasBeenSurveyed(crew, loaded.job, request.build);
  if (!is_known) {
    shown.warnings.emplace_back(
        "no launch has measured these hosts yet, so this one stands in for them, with links "
        "of 1 GB/s. A launch may choose another layout");
  }
  const proto::Machine machine =
      is_known ? MachineOf(crew, loaded.job, request.build,
                           [&](const auto& survey) { return SurveyHere(crew, survey); })
               : StandInFor(crew, loaded.job, request.build);
  shown.text = Show(planner, crew.On(machine), request.form);
  return shown;
}

}  // namespace lockstep
