#include "scheduler/launch/supervisor.h"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <utility>

#include "engine/formats/safetensors.h"
#include "scheduler/launch/show_profile.h"
#include "scheduler/report/log.h"

namespace lockstep {
namespace {

using Stage = Coordinator::Stage;

int HoldersOf(const PlannedJob& planned) {
  int last = 0;
  for (const std::string& name : planned.weights)
    last = std::max(last, planned.state.at(name).Sources(planned.mesh).back());
  return last + 1;
}

}  // namespace

Supervisor::Supervisor(CoordinatorOptions options, ControlServer& server, const EventWaiter& waiter,
                       Launcher& launcher, Reporter& reporter, RunPaths paths,
                       CheckpointArchive& archive)
    : server_(server),
      waiter_(waiter),
      launcher_(launcher),
      reporter_(reporter),
      paths_(std::move(paths)),
      archive_(archive),
      coordinator_(std::move(options), SteadyTime, server, reporter) {}

Outcome Supervisor::Run(const Planning& planning, const std::function<void()>& on_running) {
  try {
    ProcessLog().Info("listening on " + ToString(server_.address()));
    reporter_.Refresh(coordinator_.status());
    archive_.Open([this](const std::string& warning) { reporter_.Warn(warning); });
    launcher_.Start(server_.address().port);
    ServeWhile([&] { return coordinator_.stage() == Stage::kJoining; });
    PlannedJob planned;
    if (coordinator_.stage() == Stage::kPlanning) {
      planned = planning(coordinator_,
                         [this](const proto::Command::Survey& survey) { return Survey(survey); });
      coordinator_.Prepare(std::exchange(planned.work, {}), HoldersOf(planned));
    }
    ServeWhile([&] { return coordinator_.stage() < Stage::kReady; });
    StartTraining(planned);
    if (coordinator_.stage() <= Stage::kTrained) on_running();
    ServeWhile([&] { return coordinator_.stage() < Stage::kTrained; });
    if (coordinator_.stage() == Stage::kTrained) Save(planned);
    coordinator_.Complete();
  } catch (const Error& error) {
    coordinator_.Fail(error);
  }
  ServeWhile([&] { return coordinator_.stage() != Stage::kOver; });
  Outcome outcome = coordinator_.outcome();
  launcher_.Finish(outcome);
  HearLauncher();  // The last of what the workers printed.
  std::error_code ignored;
  std::filesystem::remove(paths_.stop_request(), ignored);
  archive_.RemoveUnfinished();

  if (outcome.orderly)
    ShowProfile(coordinator_.profiles(), coordinator_.status(), paths_, reporter_);
  if (outcome.state == JobState::kFailed) ProcessLog().Error(outcome.message);
  if (outcome.state == JobState::kStopped) ProcessLog().Info(outcome.message);
  try {
    reporter_.Finish(coordinator_.status());
  } catch (const Error& error) {
    if (outcome.state == JobState::kDone) throw;
    reporter_.Warn(error.what());  // The first cause matters more.
  }
  return outcome;
}

void Supervisor::ServeWhile(const std::function<bool()>& condition) {
  while (condition()) {
    waiter_.Wait(coordinator_.tick_interval());
    HearSignals();  // Before the workers pass on the same one.
    for (const Incoming& incoming : server_.Take()) {
      if (incoming.report) {
        coordinator_.OnReport(incoming.from, *incoming.report);
      } else {
        coordinator_.OnDisconnect(incoming.from);
      }
    }
    PublishCheckpoints();
    HearLauncher();
    HearSignals();  // One to the whole process group is known by the time that the exits are.
    LookForStopRequest();
    coordinator_.Tick();
    // The final state is written only once the workers are gone.
    if (coordinator_.stage() != Stage::kOver) reporter_.Refresh(coordinator_.status());
  }
}

void Supervisor::HearLauncher() {
  try {
    for (const proto::News& news : launcher_.TakeNews()) {
      if (news.has_output()) reporter_.OnLog(news.output().slot(), news.output().text());
      if (!news.has_exit()) continue;
      coordinator_.OnExit(news.exit(),
                          news.exit().code() == 0 ? "" : reporter_.LastWordsOf(news.exit().slot()));
    }
  } catch (const Error& error) {
    coordinator_.Fail(error);
  }
}

void Supervisor::HearSignals() {
  if (const int signal = EventWaiter::StopSignal(); signal != 0) {
    coordinator_.Stop(signal, DescribeSignal(signal));
    if (!std::exchange(has_heard_signal_, true) && coordinator_.stage() == Stage::kTraining) {
      reporter_.Say(absl::StrCat("Saving after this step, and then stopping",
                                 signal == SIGINT ? ". Ctrl-C again exits at once" : ""));
    }
  }
  if (EventWaiter::WasUrged()) coordinator_.StopNow();
}

void Supervisor::LookForStopRequest() {
  if (SteadyTime() < next_look_) return;
  next_look_ = SteadyTime() + std::chrono::milliseconds(100);
  if (std::error_code ignored; std::filesystem::exists(paths_.stop_request(), ignored))
    coordinator_.Stop(0, "trainctl stop");
}

std::vector<proto::Machine> Supervisor::Survey(const proto::Command::Survey& survey) {
  coordinator_.Survey(survey);
  ServeWhile([&] { return coordinator_.stage() == Stage::kSurveying; });
  if (coordinator_.stage() != Stage::kPlanning)
    throw Error(ErrorKind::kAborted, "the job ended before it was planned");
  std::vector<proto::Machine> machines;
  for (const std::string& bytes : coordinator_.surveys()) {
    if (!machines.emplace_back().ParseFromString(bytes))
      throw Failure("cannot read a worker's rates");
  }
  return machines;
}

// From the newest checkpoint that the workers find whole.
void Supervisor::StartTraining(const PlannedJob& planned) {
  std::optional<CheckpointSummary> from = archive_.newest();
  for (; from; from = archive_.newest()) {
    coordinator_.Verify(archive_.FolderOf(from->step));
    ServeWhile([&] { return coordinator_.stage() == Stage::kVerifying; });
    if (coordinator_.stage() != Stage::kReady || coordinator_.damage().empty()) break;
    archive_.SetAside(from->step, coordinator_.damage());
  }
  if (coordinator_.stage() != Stage::kReady) return;
  const int64_t steps = coordinator_.status().steps;
  std::error_code ignored;
  replaces_model_ = std::filesystem::exists(paths_.model(), ignored);
  proto::Command::Train start;
  start.set_schedule_steps(from ? from->schedule_steps : steps);
  if (from) {
    start.set_after_step(from->step);
    start.set_checkpoint(archive_.FolderOf(from->step));
    start.set_is_evaluated(from->eval_loss.has_value());
    if (const std::optional<double> best = archive_.best_eval_loss())
      start.set_best_eval_loss(*best);
    reporter_.Say("Resuming from " + start.checkpoint());
  } else if (replaces_model_) {
    throw BadInput(paths_.folder, " holds a trained model, but no sound checkpoint to go on from");
  }
  reporter_.RewindTo(start.after_step());
  archive_.Expect(
      {.schedule_steps = start.schedule_steps(), .train_samples = planned.train_samples},
      {planned.mesh, planned.state}, steps);
  coordinator_.Train(start);
}

void Supervisor::PublishCheckpoints() {
  for (const auto& [rank, saved] : coordinator_.TakeSaved()) {
    if (rank == 0) reporter_.SyncMetrics(coordinator_.status());  // They came before it.
    if (archive_.OnSaved(rank, saved))
      ProcessLog().Info("saved " + archive_.FolderOf(saved.step()));
  }
}

// A chunk of the file at a time, each from the ranks that hold a part of it. A run that has been
// made longer has a file already, whose weights stay in its final checkpoint.
void Supervisor::Save(const PlannedJob& planned) {
  std::vector<NamedTensorType> types;
  types.reserve(planned.weights.size());
  for (const std::string& name : planned.weights)
    types.push_back({name, planned.state.at(name).type});
  const auto assemble = [&](const std::string& name, int64_t offset, std::span<std::byte> to) {
    planned.state.at(name).Assemble(planned.mesh, offset, to,
                                    [&](int rank, int64_t first, std::span<std::byte> part) {
                                      ReadShard(rank, name, first, part);
                                    });
  };
  WriteSafetensors(paths_.model(), std::move(types), assemble, {.replaces = replaces_model_});
}

void Supervisor::ReadShard(int rank, const std::string& name, int64_t offset,
                           std::span<std::byte> to) {
  coordinator_.ReadState(rank, name, offset, to);
  ServeWhile([&] { return coordinator_.reading(); });
  if (coordinator_.stage() != Stage::kTrained)
    throw Error(ErrorKind::kAborted, "the job ended before it was saved");
}

}  // namespace lockstep
