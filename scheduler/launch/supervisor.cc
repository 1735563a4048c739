#include "scheduler/launch/supervisor.h"

#include <algorithm>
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
  for (const auto& [name, shards] : planned.saved)
    last = std::max(last, shards.Sources(planned.mesh).back());
  return last + 1;
}

}  // namespace

Supervisor::Supervisor(CoordinatorOptions options, ControlServer& server, const EventWaiter& waiter,
                       Launcher& launcher, Reporter& reporter, RunPaths paths)
    : server_(server),
      waiter_(waiter),
      launcher_(launcher),
      reporter_(reporter),
      paths_(std::move(paths)),
      coordinator_(std::move(options), SteadyTime, server, reporter) {}

Outcome Supervisor::Run(const Planning& planning, const std::function<void()>& on_running) {
  try {
    ProcessLog().Info("listening on " + ToString(server_.address()));
    reporter_.Refresh(coordinator_.status());
    launcher_.Start(server_.address().port);
    ServeWhile([&] { return coordinator_.stage() == Stage::kJoining; });
    PlannedJob planned;
    if (coordinator_.stage() == Stage::kPlanning) {
      planned = planning(coordinator_,
                         [this](const proto::Command::Survey& survey) { return Survey(survey); });
      coordinator_.Prepare(std::exchange(planned.work, {}), HoldersOf(planned));
    }
    ServeWhile([&] { return coordinator_.stage() < Stage::kTraining; });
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
  if (const int signal = EventWaiter::StopSignal(); signal != 0)
    coordinator_.Stop(signal, DescribeSignal(signal));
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

// A chunk of the file at a time, each from the ranks that hold a part of it.
void Supervisor::Save(const PlannedJob& planned) {
  std::vector<NamedTensorType> types;
  types.reserve(planned.saved.size());
  for (const auto& [name, shards] : planned.saved) types.push_back({name, shards.type});
  std::vector<std::byte> part;
  const auto assemble = [&](const std::string& name, int64_t offset, std::span<std::byte> to) {
    const StateShards& shards = planned.saved.at(name);
    for (const int rank : shards.Sources(planned.mesh)) {
      const std::vector<ShardRun> runs = shards.RunsOn(planned.mesh, rank, offset, std::ssize(to));
      if (runs.empty()) continue;
      const int64_t first = runs.front().local;
      part.resize(runs.back().local + runs.back().bytes - first);
      ReadShard(rank, name, first, part);
      for (const ShardRun& run : runs)
        std::copy_n(&part[run.local - first], run.bytes, &to[run.global - offset]);
    }
  };
  WriteSafetensors(paths_.model(), std::move(types), assemble);
}

void Supervisor::ReadShard(int rank, const std::string& name, int64_t offset,
                           std::span<std::byte> to) {
  coordinator_.ReadState(rank, name, offset, to);
  ServeWhile([&] { return coordinator_.reading(); });
  if (coordinator_.stage() != Stage::kTrained)
    throw Error(ErrorKind::kAborted, "the job ended before it was saved");
}

}  // namespace lockstep
