#include "scheduler/launch/launch.h"

#include <utility>

#include "kernels/base/number_text.h"
#include "kernels/base/os/process.h"
#include "kernels/base/os/terminal.h"
#include "scheduler/host/local_layout.h"
#include "scheduler/launch/contact.h"
#include "scheduler/launch/detach.h"
#include "scheduler/launch/resuming.h"
#include "scheduler/launch/run_directory.h"
#include "scheduler/launch/supervisor.h"
#include "scheduler/planner/complete_job.h"
#include "scheduler/prometheus/metrics_server.h"
#include "scheduler/report/log.h"
#include "scheduler/report/run_state.h"

namespace lockstep {
namespace {

std::unique_ptr<Launcher> ChooseLauncher(const LoadedJob& loaded, const std::optional<Rank>& rank,
                                         const std::string& build) {
  if (rank) return LeadRanks(loaded, *rank, build);
  return loaded.job.cluster().hosts().empty() ? LaunchLocally(loaded)
                                              : LaunchOnDaemons(loaded, build);
}

int64_t CountParameters(const std::vector<ModelTensor>& tensors) {
  int64_t count = 0;
  for (const ModelTensor& tensor : tensors) {
    if (tensor.trainable) count += NumElements(tensor.type.shape);
  }
  return count;
}

class Launching {
 public:
  Launching(const LaunchRequest& request, const std::optional<Rank>& rank)
      : request_(request),
        loaded_(LoadJob(request.job_file, request.overrides)),
        paths_{loaded_.job.output()},
        launcher_(ChooseLauncher(loaded_, rank, request.build)),
        metrics_(loaded_.job.name(), paths_.folder, request.build) {}

  Outcome Run() {
    try {
      Check();
    } catch (const Error&) {
      TurnWorkersAway(/*is_finished=*/false);
      throw;
    }
    Reporter reporter(paths_, planner_->steps(), {PrintWithoutWaiting, TerminalWidth}, SteadyTime,
                      metrics_server_ ? &metrics_ : nullptr);
    if (!claim_.lock) {
      reporter.Say(absl::StrCat("This job has already finished: its weights are in ",
                                paths_.model(),
                                ". Add --fresh or output=FOLDER to train it again."));
      TurnWorkersAway(/*is_finished=*/true);
      return {};
    }
    ProcessLog().ToFile(paths_.coordinator_log());
    Announce(reporter);
    const proto::Cluster& cluster = loaded_.job.cluster();
    Arrangements arrangements(loaded_.job, *planner_, staffing_.crew, request_.build);
    Generations generations(
        {cluster.has_min_workers() ? cluster.min_workers() : staffing_.min_workers,
         request_.profile},
        arrangements, *archive_, reporter, paths_);
    Supervisor supervisor(Options(), *server_, *waiter_, *launcher_, reporter, paths_, *archive_,
                          generations);
    return Explain(supervisor.Run(cluster.max_restarts(), [&] { Detach(reporter); }), reporter);
  }

 private:
  void Check() {
    staffing_ = launcher_->Staff();
    const Crew& crew = staffing_.crew;
    if (const int least = loaded_.job.cluster().min_workers(); least > staffing_.workers) {
      throw loaded_.origins.ErrorAt("cluster.min_workers", "\"cluster.min_workers\" is ", least,
                                    ", but the job starts with ",
                                    Counted(staffing_.workers, "worker"));
    }
    CompleteFromInputs(loaded_, request_.fresh ? std::nullopt : SavedJob(paths_.folder));
    planner_ = std::make_unique<JobPlanner>(loaded_, crew.device);
    planner_->CheckFits(crew.On(UnmeasuredMachineOf(crew, loaded_.job)));
    const Reception reception = launcher_->reception();
    // Until here a signal may simply kill this process, since there is nothing to clear up.
    waiter_ = std::make_unique<EventWaiter>();
    server_ =
        std::make_unique<ControlServer>(reception.listen, reception.credentials, EventWaiter::Wake);
    address_ = ToString(Endpoint{reception.known_as, server_->address().port});
    if (request_.metrics)
      metrics_server_.emplace(*request_.metrics, [this] { return metrics_.Text(); });
    const ClaimOptions options = {request_.job_file, planner_->steps(), request_.fresh,
                                  request_.allow_change, ScheduledJobInEnvironment()};
    claim_ = ClaimRunDirectory(loaded_.job, options);
    if (!claim_.lock) return;
    archive_ = std::make_unique<CheckpointArchive>(paths_.checkpoints(),
                                                   RetentionOf(loaded_.job.checkpoint()));
    if (claim_.resumes) resume_warning_ = CheckResumable(paths_, *archive_, *planner_);
    RecordJob(loaded_.job, options);
    if (staffing_.is_elastic) {
      contact_.emplace(paths_.guests_contact(),
                       Contact{reception.credentials.token, AddressesOf(server_->address()),
                               reception.credentials.tls ? loaded_.job.cluster().tls_dir() : ""});
    }
  }

  void TurnWorkersAway(bool is_finished) {
    try {
      launcher_->TurnAway(is_finished, server_.get());
    } catch (const Error&) {
      if (is_finished) throw;  // Otherwise the first cause matters more.
    }
  }

  void Announce(Reporter& reporter) const {
    if (claim_.moved_to) reporter.Say("Moved the old run to " + *claim_.moved_to);
    for (const std::string& note : staffing_.notes) reporter.Say("Note: " + note);
    for (const std::string& note : planner_->notes()) reporter.Say("Note: " + note);
    const std::string share = loaded_.job.model().pretrained().has_lora()
                                  ? absl::StrCat(planner_->TrainedParameters(), " of ")
                                  : "";
    reporter.Say(absl::StrCat("Training ", loaded_.job.name(), " (", share,
                              CountParameters(planner_->model().tensors()), " parameters) to step ",
                              planner_->steps(), ": ", staffing_.description));
    reporter.Say("Run directory: " + paths_.folder);
    if (metrics_server_) reporter.Say("Metrics: " + metrics_server_->url());
    if (resume_warning_) reporter.Warn(*resume_warning_);
    if (staffing_.warning) reporter.Warn(*staffing_.warning);
    for (const std::string& warning : planner_->warnings()) reporter.Warn(warning);
  }

  CoordinatorOptions Options() const {
    const proto::Cluster& cluster = loaded_.job.cluster();
    Equipment equipment = staffing_.equipment;
    if (cluster.has_threads()) equipment.threads = cluster.threads();
    return {.address = address_,
            .launch = {HostName(), ProcessId(), BootId()},
            .steps = planner_->steps(),
            .step = archive_->newest().value_or(CheckpointSummary()).step,
            .eval = ReadStatus(paths_).value_or(JobStatus()).eval,
            .workers = staffing_.workers,
            .build = request_.build,
            .equipment = equipment,
            .failure_timeout = DurationOf(cluster.failure_timeout()),
            .join_timeout = DurationOf(cluster.wait_timeout()),
            .join_advice = staffing_.join_advice,
            .grace = DurationOf(staffing_.grace_seconds),
            .is_elastic = staffing_.is_elastic,
            .newcomers_work = planner_->WorkWithoutPlan()};
  }

  void Detach(Reporter& reporter) const {
    if (!request_.waiting_parent) return;
    reporter.Say(absl::StrCat("Going on in the background, as pid ", ProcessId(),
                              ". trainctl status, logs, wait and stop take the run directory."));
    LeaveParent(*request_.waiting_parent, paths_.coordinator_log());
  }

  Outcome Explain(Outcome outcome, Reporter& reporter) const {
    if (outcome.state == JobState::kDone) {
      reporter.Say(absl::StrCat("Done in ", DurationText(SecondsOf(SteadyTime() - start_)),
                                ". The weights are in ", paths_.model()));
      return outcome;
    }
    if (outcome.culprit) {
      const std::string where = launcher_->WhereIs(*outcome.culprit);
      absl::StrAppend(&outcome.message, "\nIts log is ", paths_.worker_log(*outcome.culprit),
                      where.empty() ? "" : "\n", where);
    }
    if (const std::optional<CheckpointSummary> newest = archive_->newest())
      absl::StrAppend(&outcome.message, "\nLaunching it again resumes after step ", newest->step);
    return outcome;
  }

  const Duration start_ = SteadyTime();
  const LaunchRequest& request_;
  LoadedJob loaded_;
  const RunPaths paths_;
  std::unique_ptr<EventWaiter> waiter_;
  std::unique_ptr<Launcher> launcher_;
  JobMetrics metrics_;
  std::optional<MetricsServer> metrics_server_;
  Staffing staffing_;
  std::unique_ptr<JobPlanner> planner_;
  std::unique_ptr<ControlServer> server_;
  std::string address_;
  RunDirectoryClaim claim_;
  std::optional<PublishedContact> contact_;
  std::unique_ptr<CheckpointArchive> archive_;
  std::optional<std::string> resume_warning_;
};

}  // namespace

Outcome Launch(const LaunchRequest& request, const std::optional<Rank>& rank,
               const std::function<void(const Outcome&)>& tell) {
  Launching launching(request, rank);
  Outcome outcome = launching.Run();
  tell(outcome);
  return outcome;
}

}  // namespace lockstep
