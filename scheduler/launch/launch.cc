#include "scheduler/launch/launch.h"

#include <algorithm>
#include <utility>

#include "comm/transports.h"
#include "kernels/base/os/cpus.h"
#include "kernels/base/os/terminal.h"
#include "kernels/devices.h"
#include "scheduler/launch/hardware.h"
#include "scheduler/launch/run_directory.h"
#include "scheduler/launch/supervisor.h"
#include "scheduler/planner/plan_job.h"
#include "scheduler/report/log.h"

namespace lockstep {
namespace {

LocalLayout LayoutOf(const proto::Job& job, const Hardware& hardware) {
  std::optional<int> threads;
  if (job.cluster().has_threads()) threads = job.cluster().threads();
  return ChooseLocalLayout(hardware.workers, threads, UsableCpus(), AllowedCpusByNode());
}

std::string Describe(const LocalLayout& layout, const Hardware& hardware) {
  if (hardware.gpus == 0) return ToString(layout);
  if (layout.workers == 1) return absl::StrCat("1 worker on a GPU (", hardware.description, ")");
  const int used = std::min(layout.workers, hardware.gpus);
  return absl::StrCat(layout.workers, " workers over ", hardware.transport, ", on ", used,
                      used == 1 ? " GPU (" : " GPUs (", hardware.description, ")");
}

CoordinatorOptions ClusterOptionsOf(const LoadedJob& loaded, const LocalLayout& layout,
                                    const Hardware& hardware) {
  const proto::Cluster& cluster = loaded.job.cluster();
  CoordinatorOptions options = {.workers = layout.workers,
                                .threads = layout.threads,
                                .device = hardware.device,
                                .gpus = hardware.gpus,
                                .transport = hardware.transport,
                                .failure_timeout = std::chrono::round<Duration>(
                                    std::chrono::duration<double>(cluster.failure_timeout()))};
  try {
    if (layout.workers > 1) CheckTransport(options.transport);
  } catch (const Error& error) {
    throw loaded.origins.ErrorAt("cluster.workers", error.what());
  }
  return options;
}

int64_t CountParameters(const std::vector<ModelTensor>& tensors) {
  int64_t count = 0;
  for (const ModelTensor& tensor : tensors) {
    if (tensor.trainable) count += NumElements(tensor.type.shape);
  }
  return count;
}

}  // namespace

Outcome Launch(const LaunchRequest& request) {
  const Duration start = SteadyTime();
  const LoadedJob loaded = LoadJob(request.job_file, request.overrides);
  const Hardware hardware = ChooseHardware(loaded, [] { return InspectDevices("cuda"); });
  const LocalLayout layout = LayoutOf(loaded.job, hardware);
  CoordinatorOptions options = ClusterOptionsOf(loaded, layout, hardware);
  PlannedJob planned = PlanJob(loaded, layout.workers);
  options.work = std::move(planned.work);
  options.steps = planned.steps;
  const RunPaths paths = {loaded.job.output()};
  LocalLauncher launcher(FindWorkerProgram(), layout, paths);

  // Until here a signal may simply kill this process, since there is nothing to clear up.
  const EventWaiter waiter;
  const RunDirectoryClaim claim = ClaimRunDirectory(loaded.job, request.job_file, request.fresh);
  Reporter reporter(paths, planned.steps, {PrintWithoutWaiting, TerminalWidth}, SteadyTime);
  if (!claim.lock) {
    reporter.Say(absl::StrCat("This job has already finished: its weights are in ", paths.model(),
                              ". Add --fresh or output=FOLDER to train it again."));
    return {};
  }
  LogToFile(paths.coordinator_log());
  if (claim.moved_to) reporter.Say("Moved the old run to " + *claim.moved_to);
  reporter.Say(absl::StrCat("Training ", loaded.job.name(), " (", CountParameters(planned.tensors),
                            " parameters) to step ", planned.steps, ": ",
                            Describe(layout, hardware)));
  reporter.Say("Run directory: " + paths.folder);
  if (hardware.warning) reporter.Warn(*hardware.warning);
  for (const std::string& warning : planned.warnings) reporter.Warn(warning);

  Outcome outcome = Supervisor(std::move(options), waiter, launcher, reporter)
                        .Run(planned.tensors, paths.model());
  if (outcome.state == JobState::kDone) {
    const std::chrono::duration<double> elapsed = SteadyTime() - start;
    reporter.Say(absl::StrCat("Done in ", DurationText(elapsed.count()), ". The weights are in ",
                              paths.model()));
    return outcome;
  }
  LogError(outcome.message);
  if (outcome.culprit) {
    absl::StrAppend(&outcome.message, "\nIts log is ", paths.worker_log(*outcome.culprit));
  }
  return outcome;
}

}  // namespace lockstep
