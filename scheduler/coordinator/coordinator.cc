// The way of a generation that goes well.
#include "scheduler/coordinator/coordinator.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "kernels/base/number_text.h"
#include "kernels/base/os/signals.h"

namespace lockstep {
namespace {

// Rank 0's heartbeats carry the metrics, so they come often enough for a progress bar.
Duration HeartbeatInterval(int rank, Duration failure_timeout) {
  return std::min<Duration>(std::chrono::milliseconds(rank == 0 ? 200 : 1000), failure_timeout / 4);
}

Error DivergenceError(const proto::StepMetrics& step) {
  const bool in_loss = !std::isfinite(step.loss());
  const float value = in_loss ? step.loss() : step.grad_norm();
  return Failure("the ", in_loss ? "loss" : "gradient", " is not finite (",
                 std::isnan(value) ? "NaN" : ExactText(value), ") at step ", step.step(),
                 ", which was not applied. Check the data for NaN and infinity, or lower "
                 "optimizer.lr");
}

}  // namespace

Coordinator::Coordinator(CoordinatorOptions options, Clock clock, Outbox& outbox,
                         JobObserver& observer)
    : options_(std::move(options)),
      true_clock_(std::move(clock)),
      clock_(true_clock_, 2 * tick_interval()),
      outbox_(outbox),
      observer_(observer),
      deadline_(options_.join_timeout),
      next_reminder_(std::min<Duration>(std::chrono::seconds(2), options_.join_timeout / 4)),
      next_guest_(options_.workers),
      ranks_(options_.workers) {
  status_.step = options_.step;
  status_.steps = options_.steps;
  status_.eval = options_.eval;
  status_.coordinator = options_.address;
  status_.launch = options_.launch;
  for (int rank = 0; rank < options_.workers; ++rank) {
    status_.workers.push_back({.rank = rank, .device = options_.equipment.device});
  }
}

Duration Coordinator::tick_interval() const {
  return std::min<Duration>(std::chrono::milliseconds(250), options_.failure_timeout / 8);
}

void Coordinator::OnReport(ConnectionId from, const proto::Report& report) {
  const auto known = slots_.find(from);
  if (known == slots_.end()) {
    if (report.has_hello()) Admit(from, report.hello());
    if (report.has_exit()) OnExit(report.exit());
    return;
  }
  Member& member = members_.at(known->second);
  member.last_heard = clock_.Now();
  if (report.has_log()) return observer_.OnLog(member.slot(), report.log());
  if (report.has_signal()) {
    if (member.is_guest()) return LetLeave(member);
    return Stop(report.signal(), absl::StrCat(DescribeSignal(report.signal()), " to worker ",
                                              member.slot(), " (", member.hello.host(), ")"));
  }
  if (report.generation() != member.generation) return;
  if (report.has_heartbeat()) return Absorb(member, report.heartbeat());
  if (stage_ >= Stage::kEnding) return;
  if (member.rank < 0) return HearNewcomer(member, report);
  if (stage_ > Stage::kPlanning && stage_ < Stage::kWaiting) Handle(member, report);
}

void Coordinator::Survey(const proto::Command::Survey& survey) {
  if (stage_ != Stage::kPlanning) return;
  surveys_.assign(options_.workers, "");
  StartGeneration(Stage::kSurveying, "", options_.workers, &survey);
}

void Coordinator::Prepare(const std::string& work, int ranks, int holders) {
  if (stage_ != Stage::kPlanning) return;
  holders_ = holders;
  has_newcomers_ = false;
  profiles_.clear();
  recovers_ = options_.is_elastic;
  StartGeneration(Stage::kPreparing, work, ranks, nullptr);
  if (stop_) BroadcastStop(/*is_pause=*/false);
  for (auto& [slot, member] : members_) {
    if (member.generation == 0) Warm(member);
  }
}

void Coordinator::StartGeneration(Stage stage, const std::string& work, int ranks,
                                  const proto::Command::Survey* survey) {
  Roster roster = Enlist(ranks);
  Enter(stage, /*with_spares=*/true);
  rendezvous_.emplace(++generation_, outbox_);
  const std::vector<Member*> crew = Crew(/*with_spares=*/true);
  SendWork(work, crew);
  for (Member* member : crew) {
    proto::Command::Prepare& place = roster.places[member->rank];
    place.set_workers(ranks);
    if (survey != nullptr) *place.mutable_survey() = *survey;
    SendPlace(*member, std::move(place));
  }
}

void Coordinator::SendWork(const std::string& work, const std::vector<Member*>& to) {
  for (size_t offset = 0; offset < work.size(); offset += kChunkBytes) {
    const auto command = NewCommand();
    command->set_work_chunk(work.substr(offset, kChunkBytes));
    for (const Member* member : to) outbox_.Send(member->connection, command);
  }
}

void Coordinator::SendPlace(Member& member, proto::Command::Prepare place) {
  place.set_heartbeat_milliseconds(HeartbeatInterval(member.rank, options_.failure_timeout) /
                                   std::chrono::milliseconds(1));
  const auto command = NewCommand();
  *command->mutable_prepare() = std::move(place);
  outbox_.Send(member.connection, command);
  // Its heartbeat starts with the first, and must not get a new lease from each.
  if (std::exchange(member.generation, generation_) == 0) member.last_heard = clock_.Now();
}

void Coordinator::Verify(const std::string& checkpoint) {
  if (stage_ != Stage::kReady) return;
  Enter(Stage::kVerifying, /*with_spares=*/false);
  damage_.clear();
  const auto command = NewCommand();
  command->set_verify(checkpoint);
  Broadcast(command);
}

void Coordinator::Train(const proto::Command::Train& start) {
  if (stage_ != Stage::kReady) return;
  DismissLeavers(ranks_);
  bool has_leaver = false;
  for (Member* member : Crew(/*with_spares=*/true)) {
    const bool trains = member->rank < ranks_;
    member->holding = {trains ? member->rank : -1};
    has_leaver = has_leaver || member->is_leaving;
    if (!trains || start.takes_no_step()) continue;
    if (!std::exchange(member->has_trained, true) && kept_generation_ > 0)
      AddCause(Incident::Of(*member, Evidence::kNoFault, "joined"));
  }
  if (start.takes_no_step()) {
    Announce(start.is_unsaved() ? absl::StrCat("Saving step ", start.after_step()) : "");
  } else {
    Announce(absl::StrCat("Going on with ", Counted(ranks_, "worker")));
    waiting_since_.reset();
    status_.state = JobState::kRunning;
  }
  Enter(Stage::kTraining, /*with_spares=*/false);
  kept_generation_ = generation_;
  saved_step_ = 0;
  status_.step = reported_step_ = start.after_step();
  if (status_.eval && status_.eval->step() > status_.step) {
    // Within a block of local steps, it was of the model that this step left.
    const bool still_holds = start.has_eval_loss() && start.eval_loss() == status_.eval->loss();
    still_holds ? status_.eval->set_step(status_.step) : status_.eval.reset();
  }
  observer_.OnMilestone(status_);
  const auto command = NewCommand();
  *command->mutable_train() = start;
  Broadcast(command, /*with_spares=*/true);
  if (has_leaver) Pause();
}

void Coordinator::Handle(Member& member, const proto::Report& report) {
  switch (report.kind_case()) {
    case proto::Report::kStoreSet:
      rendezvous_->Set(report.store_set());
      break;
    case proto::Report::kStoreGet:
      rendezvous_->Get(member.connection, report.store_get());
      break;
    case proto::Report::kSurveyed:
      if (stage_ == Stage::kSurveying) surveys_[member.rank] = report.surveyed();
      if (AllHaveFinished(member, Stage::kSurveying)) stage_ = Stage::kPlanning;
      break;
    case proto::Report::kReady:
      if (!AllHaveFinished(member, Stage::kPreparing)) break;
      stage_ = Stage::kReady;
      if (!options_.work.empty() && generation_ == 1) Train({});
      break;
    case proto::Report::kVerified:
      if (damage_.empty()) damage_ = report.verified();
      if (AllHaveFinished(member, Stage::kVerifying)) stage_ = Stage::kReady;
      break;
    case proto::Report::kSaved:
      saved_.emplace_back(member.rank, report.saved());
      break;
    case proto::Report::kTrained:
      if (!AllHaveFinished(member, Stage::kTraining)) break;
      stage_ = Stage::kTrained;
      if (report.trained().step() == status_.steps) break;
      stop_ && !report.trained().is_unsaved() ? End(*stop_) : Halt();
      break;
    case proto::Report::kHalted:
      HearHalted(member, report.halted());
      break;
    case proto::Report::kWarning:
      if (warnings_.insert(report.warning()).second) observer_.OnWarning(report.warning());
      break;
    case proto::Report::kProfileChunk:
      profiles_[member.rank] += report.profile_chunk();
      break;
    case proto::Report::kState:
      if (stage_ != Stage::kHalting) ReceiveState(member, report.state());
      break;
    case proto::Report::kDiverged:
      Fail(DivergenceError(report.diverged().step()));
      break;
    case proto::Report::kFailed:
      HearFailure(member, report.failed());
      break;
    default:
      break;
  }
}

void Coordinator::Enter(Stage stage, bool with_spares) {
  stage_ = stage;
  for (auto& [slot, member] : members_) member.owes_answer = false;
  const std::vector<Member*> asked = Crew(with_spares);
  for (Member* member : asked) member->owes_answer = true;
  unfinished_ = static_cast<int>(asked.size());
}

bool Coordinator::AllHaveFinished(Member& member, Stage stage) {
  if (stage_ != stage || !std::exchange(member.owes_answer, false)) return false;
  return --unfinished_ == 0 && !fault_;
}

// When a generation halts, every worker sends the metrics that may be missing.
void Coordinator::Absorb(Member& member, const proto::Report::Heartbeat& heartbeat) {
  member.peak_bytes = heartbeat.peak_bytes();
  member.sent_bytes = heartbeat.sent_bytes();
  if (member.rank < 0 || member.rank >= ranks_) return;
  status_.workers[member.rank].peak_bytes = member.peak_bytes;
  status_.workers[member.rank].sent_bytes = member.sent_bytes;
  status_.step = std::max(status_.step, heartbeat.step());
  for (const proto::Metrics& metrics : heartbeat.metrics()) {
    if (metrics.has_eval()) {
      if (status_.eval && status_.eval->step() >= metrics.eval().step()) continue;
      status_.eval = metrics.eval();
    } else if (metrics.step().step() <= reported_step_) {
      continue;
    } else {
      reported_step_ = metrics.step().step();
      if (const std::optional<Replan> replan = std::exchange(replan_, std::nullopt)) {
        proto::Metrics event;
        event.mutable_replan()->set_step(reported_step_);
        event.mutable_replan()->set_reason(replan->reason);
        event.mutable_replan()->set_seconds(SecondsOf(true_clock_() - replan->noticed));
        observer_.OnMetrics(event);
      }
    }
    observer_.OnMetrics(metrics);
  }
}

void Coordinator::ReadState(int rank, const std::string& name, int64_t offset,
                            std::span<std::byte> to) {
  const auto holder = members_.find(status_.workers.at(rank).slot);
  read_from_ = rank;
  unread_ = to;
  if (stage_ != Stage::kTrained || holder == members_.end()) return;
  const auto size = static_cast<int64_t>(to.size());
  for (int64_t done = 0; done < size; done += kChunkBytes) {
    const auto command = NewCommand();
    proto::StateRange& range = *command->mutable_read_state();
    range.set_name(name);
    range.set_offset(offset + done);
    range.set_size(std::min(kChunkBytes, size - done));
    outbox_.Send(holder->second.connection, command);
  }
}

void Coordinator::ReceiveState(const Member& member, const std::string& bytes) {
  if (member.rank != read_from_ || !reading() ||
      bytes.size() != std::min<size_t>(kChunkBytes, unread_.size())) {
    Blame(Incident::Of(member, Evidence::kConclusive, "sent state that was not asked for"));
    return;
  }
  std::memcpy(unread_.data(), bytes.data(), bytes.size());
  unread_ = unread_.subspan(bytes.size());
}

std::shared_ptr<proto::Command> Coordinator::NewCommand() const {
  auto command = std::make_shared<proto::Command>();
  command->set_generation(generation_);
  return command;
}

std::vector<Member*> Coordinator::Crew(bool with_spares) {
  std::vector<Member*> crew;
  for (auto& [slot, member] : members_) {
    if (member.rank >= 0 && (with_spares || member.rank < ranks_)) crew.push_back(&member);
  }
  return crew;
}

void Coordinator::Broadcast(const std::shared_ptr<const proto::Command>& command,
                            bool with_spares) {
  for (const Member* member : Crew(with_spares)) outbox_.Send(member->connection, command);
}

}  // namespace lockstep
