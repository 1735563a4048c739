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

}  // namespace

Supervisor::Supervisor(CoordinatorOptions options, ControlServer& server, const EventWaiter& waiter,
                       Launcher& launcher, Reporter& reporter, RunPaths paths,
                       CheckpointArchive& archive, Generations& generations)
    : server_(server),
      waiter_(waiter),
      launcher_(launcher),
      reporter_(reporter),
      paths_(std::move(paths)),
      archive_(archive),
      generations_(generations),
      coordinator_(std::move(options), SteadyTime, server, reporter) {}

Outcome Supervisor::Run(int max_restarts, std::function<void()> on_running) {
  restarts_left_ = max_restarts;
  try {
    ProcessLog().Info("listening on " + ToString(server_.address()));
    reporter_.Refresh(coordinator_.status());
    archive_.Open([this](const std::string& warning) { reporter_.Warn(warning); });
    launcher_.Start(server_.address().port);
    while (coordinator_.stage() < Stage::kEnding) {
      Advance();
      if (on_running && coordinator_.stage() == Stage::kTraining) std::exchange(on_running, {})();
    }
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

// Does what the stage asks of the coordinator's owner, or else waits for events.
void Supervisor::Advance() try {
  const Stage stage = coordinator_.stage();
  if (stage == Stage::kPlanning) {
    generations_.Plan(coordinator_, std::bind_front(&Supervisor::Survey, this));
  } else if (stage == Stage::kReady) {
    generations_.Start(coordinator_);
  } else if (stage == Stage::kTrained) {
    Save(generations_.trained());
    coordinator_.Complete();
  } else if (stage == Stage::kTraining && coordinator_.TakeNewcomers()) {
    generations_.ConsiderNewcomers(coordinator_);
  } else {
    if (stage == Stage::kTraining) generations_.PlanAhead(coordinator_);
    Serve();
  }
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kAborted) throw;  // The stage has moved on, and says why.
}

void Supervisor::Serve() {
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
  FillVacancies();
  // The final state is written only once the workers are gone.
  if (coordinator_.stage() != Stage::kOver) reporter_.Refresh(coordinator_.status());
}

void Supervisor::ServeWhile(const std::function<bool()>& condition) {
  while (condition()) Serve();
}

void Supervisor::FillVacancies() {
  for (const int slot : coordinator_.TakeVacancies()) {
    const bool is_wanted = !coordinator_.is_stopping() && coordinator_.stage() < Stage::kEnding;
    proto::Vacancy vacancy;
    vacancy.set_slot(slot);
    vacancy.set_is_filled(is_wanted && restarts_left_ > 0);
    if (!launcher_.Vacate(vacancy) || !is_wanted) continue;
    if (vacancy.is_filled()) {
      --restarts_left_;
      ProcessLog().Info(absl::StrCat("replacing worker ", slot));
      EventWaiter::Wake();
    } else {
      reporter_.Say(absl::StrCat("Worker ", slot, " is not replaced (cluster.max_restarts)"));
    }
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

void Supervisor::PublishCheckpoints() {
  for (const auto& [rank, saved] : coordinator_.TakeSaved()) {
    if (rank == 0) reporter_.SyncMetrics(coordinator_.status());  // They came before it.
    if (!archive_.OnSaved(rank, saved)) continue;
    generations_.NoteSaved();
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
  WriteSafetensors(paths_.model(), std::move(types), assemble,
                   {.replaces = generations_.replaces_model()});
}

void Supervisor::ReadShard(int rank, const std::string& name, int64_t offset,
                           std::span<std::byte> to) {
  coordinator_.ReadState(rank, name, offset, to);
  ServeWhile([&] { return coordinator_.reading(); });
  if (coordinator_.stage() != Stage::kTrained)
    throw Error(ErrorKind::kAborted, "the generation ended before the model was saved");
}

}  // namespace lockstep
