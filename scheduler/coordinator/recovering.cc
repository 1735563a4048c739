// How the coordinator notices that a worker is lost, and ends a generation so that another can
// follow.
#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "scheduler/coordinator/coordinator.h"

namespace lockstep {
namespace {

// A worker halts between two kernels, so one that takes this long is stuck.
constexpr Duration kLongestHalt = std::chrono::minutes(30);

}  // namespace

void Coordinator::OnDisconnect(ConnectionId from) {
  const auto known = slots_.find(from);
  if (known == slots_.end()) return;
  Lose(Incident::Of(members_.at(known->second), Evidence::kDisconnected,
                    "lost its connection to the coordinator"));
}

void Coordinator::OnExit(const proto::WorkerExit& exit, const std::string& last_words) {
  if (exit.slot() < 0 || exit.slot() >= options_.workers) return;
  if (stage_ == Stage::kJoining) {
    status_.workers[exit.slot()].host = exit.host();
    if (exit.pid() != 0) status_.workers[exit.slot()].pid = exit.pid();
  }
  const bool is_bad_input = exit.code() == ExitCodeOf(ErrorKind::kBadInput);
  Lose({exit.slot(), exit.host(), exit.pid(), Evidence::kConclusive, exit.how(), last_words,
        is_bad_input ? ErrorKind::kBadInput : ErrorKind::kFailed});
}

void Coordinator::CheckSilence(Duration now) {
  std::vector<int> late;
  for (const auto& [slot, member] : members_) {
    const bool is_stuck = stage_ == Stage::kHalting && member.owes_answer && now >= deadline_;
    if (is_stuck || (member.generation > 0 && now - member.last_heard > options_.failure_timeout))
      late.push_back(slot);
  }
  for (const int slot : late) {
    if (stage_ >= Stage::kEnding || !members_.contains(slot)) continue;
    const Member& member = members_.at(slot);
    Evict(member, "stopped responding",
          now - member.last_heard > options_.failure_timeout
              ? absl::StrCat("no heartbeat came for ", SecondsOf(options_.failure_timeout),
                             " s (cluster.failure_timeout)")
              : "it is stuck in a step");
  }
  while (!losses_.empty() && now >= losses_.front().due) Explain(losses_.front().incident);
}

void Coordinator::HearFailure(Member& member, const proto::Report::Failed& failed) {
  Incident incident = Incident::Of(member, Evidence::kReported, "failed", failed.message());
  if (failed.bad_input()) {  // That is never the echo of a peer's death.
    if (member.is_guest() && !member.has_trained)
      return Evict(member, "could not join", failed.message());
    incident.evidence = Evidence::kConclusive;
    incident.kind = ErrorKind::kBadInput;
  }
  if (!recovers_ || failed.bad_input()) return Blame(std::move(incident));
  if (!trouble_) trouble_ = std::move(incident);
  Halt();
}

// If it ever wakes, it finds that it has been dismissed, and that nobody hears it.
void Coordinator::Evict(const Member& member, const std::string& what, const std::string& detail) {
  Dismiss(member.connection, absl::StrCat("it ", what, ": ", detail));
  Lose(Incident::Of(member, Evidence::kConclusive, what, detail));
}

void Coordinator::Lose(Incident incident) {
  const auto member = members_.find(incident.slot);
  const bool is_member =
      member != members_.end() && incident.Concerns(incident.slot, member->second.hello.pid());
  const int rank = is_member ? member->second.rank : -1;
  if (is_member) {
    incident.pid = member->second.hello.pid();
    Remove(incident.slot);
  }
  if (stage_ >= Stage::kEnding) {
    if (stage_ == Stage::kEnding && members_.empty()) Conclude();
  } else if (recovers_) {
    is_member ? Outlive(incident, rank) : Explain(std::move(incident));
  } else if (incident.slot < options_.workers &&
             (stage_ != Stage::kTrained || incident.slot < holders_)) {
    Blame(std::move(incident));
  }
}

void Coordinator::Remove(int slot) {
  const auto member = members_.extract(slot);
  slots_.erase(member.mapped().connection);
  if (member.mapped().owes_answer) --unfinished_;
  if (stage_ != Stage::kJoining && stage_ < Stage::kEnding) ListStandby();
}

void Coordinator::Outlive(const Incident& incident, int rank) {
  const int needed = stage_ == Stage::kTrained ? holders_ : ranks_;
  const bool is_cause = rank >= 0 && (rank < needed || stage_ == Stage::kPreparing);
  losses_.push_back({incident, clock_.Now() + kWaitForBetterEvidence, is_cause});
  if (is_cause) AddCause(incident);
  if (incident.evidence == Evidence::kConclusive) Explain(incident);
  if (stage_ == Stage::kWaiting || stage_ == Stage::kPlanning) {
    stage_ = Stage::kPlanning;
    return;
  }
  if (is_cause && (!trouble_ || trouble_->evidence == Evidence::kReported)) trouble_ = incident;
  if (is_cause) Halt();
  if (stage_ == Stage::kHalting && unfinished_ == 0) FinishHalting();
}

// The last word on a process that is no member, and may never have been one.
void Coordinator::Explain(Incident incident) {
  const auto concerns = [&](const Incident& other) {
    return other.evidence == Evidence::kDisconnected && other.Concerns(incident.slot, incident.pid);
  };
  const auto loss = std::ranges::find_if(
      losses_, [&](const Loss& one) { return one.incident.Concerns(incident.slot, incident.pid); });
  if (loss == losses_.end()) {
    if (!buried_.contains({incident.slot, incident.pid}) && !members_.contains(incident.slot))
      Bury(incident, /*is_cause=*/false);
    return;
  }
  incident.pid = loss->incident.pid;
  const bool is_cause = loss->is_cause;
  losses_.erase(loss);
  std::ranges::replace_if(causes_, concerns, incident);
  if (trouble_ && concerns(*trouble_)) trouble_ = incident;
  Bury(incident, is_cause);
}

void Coordinator::Bury(const Incident& incident, bool is_cause) {
  buried_.insert({incident.slot, incident.pid});
  if (incident.slot < options_.workers && !members_.contains(incident.slot))
    vacancies_.push_back(incident.slot);
  if (!is_cause) observer_.OnChange(incident.Sentence(Moment()) + ".", /*is_fault=*/true);
}

void Coordinator::AddCause(const Incident& incident) {
  causes_.push_back(incident);
  noticed_ = noticed_.value_or(true_clock_());
}

void Coordinator::Pause() {
  if (stage_ != Stage::kTraining) return;
  noticed_ = noticed_.value_or(true_clock_());
  BroadcastStop(/*is_pause=*/true);
}

void Coordinator::Halt() {
  if (stage_ == Stage::kHalting) return;
  noticed_ = noticed_.value_or(true_clock_());
  halted_from_ = stage_;
  unread_ = {};
  deadline_ = clock_.Now() + kLongestHalt;
  Enter(Stage::kHalting, /*with_spares=*/true);
  const auto command = NewCommand();
  command->mutable_halt()->set_kept_generation(kept_generation_);
  command->mutable_halt()->set_reported_step(reported_step_);
  Broadcast(command, /*with_spares=*/true);
}

void Coordinator::HearHalted(Member& member, const proto::Report::Halted& halted) {
  if (stage_ != Stage::kHalting) return;
  if (!halted.damage().empty()) return Evict(member, "failed", halted.damage());
  member.holding.step = halted.has_step() ? std::optional(halted.step()) : std::nullopt;
  saved_step_ = std::max(saved_step_, halted.saved_step());
  if (AllHaveFinished(member, Stage::kHalting)) FinishHalting();
}

// Every worker has now answered or is gone, so a complaint that still stands was no echo.
void Coordinator::FinishHalting() {
  stage_ = Stage::kPlanning;
  const std::optional<Incident> trouble = std::exchange(trouble_, std::nullopt);
  if (!trouble) return;
  const bool is_complaint = trouble->evidence == Evidence::kReported;
  // Hosts that fail together may be noticed one by one.
  if (!is_complaint && halted_from_ != Stage::kTraining) return;
  if (std::exchange(troubled_step_, status_.step) != status_.step) troubles_at_step_ = 0;
  if (is_complaint && halted_from_ == Stage::kPreparing && EvictSuspects(*trouble)) return;
  if (is_complaint) AddCause(*trouble);
  const bool has_never_worked = kept_generation_ == 0;
  if (++troubles_at_step_ < kMostTroublesAtStep && !has_never_worked) return;
  if (has_never_worked) troubles_at_step_ = 0;
  std::erase_if(causes_, [&](const Incident& one) { return one.Concerns(trouble->slot, 0); });
  stage_ = Stage::kHalting;
  recovers_ = false;
  Blame(*trouble);
  if (trouble->evidence == Evidence::kReported) End({.state = JobState::kFailed});
}

// The workers could not start a generation together. Newcomers are the first to be doubted. Without
// any, the second such failure costs the worker that complained: it may be cut off from its peers.
bool Coordinator::EvictSuspects(const Incident& complaint) {
  bool has_newcomer = false;
  for (const Member* member : Crew(/*with_spares=*/false)) {
    if (member->has_trained || (kept_generation_ == 0 && !member->is_guest())) continue;
    Evict(*member, "could not join", complaint.detail);
    has_newcomer = true;
  }
  if (has_newcomer) return true;
  if (troubles_at_step_ != 1 || ranks_ == 1 || !members_.contains(complaint.slot)) return false;
  ++troubles_at_step_;
  Evict(members_.at(complaint.slot), "could not go on", complaint.detail);
  return true;
}

// Tells the causes that are known so far, and keeps them for the metrics.
void Coordinator::Announce(const std::string& outlook) {
  const std::optional<Duration> noticed = std::exchange(noticed_, std::nullopt);
  if (causes_.empty() && !replan_) return;
  if (!replan_) replan_ = {noticed.value_or(true_clock_())};
  std::vector<std::string> sentences;
  bool is_fault = false;
  for (const Incident& cause : std::exchange(causes_, {})) {
    sentences.push_back(cause.Sentence(Moment()));
    if (cause.what != "joined") last_loss_ = sentences.back();
    is_fault = is_fault || cause.evidence != Evidence::kNoFault;
    absl::StrAppend(&replan_->reason, replan_->reason.empty() ? "" : "; ", "worker ", cause.slot,
                    " on ", cause.host, " ", cause.what);
  }
  std::string text = absl::StrJoin(sentences, "; ");
  if (!outlook.empty()) absl::StrAppend(&text, text.empty() ? "" : ". ", outlook);
  if (!text.empty()) observer_.OnChange(text + ".", is_fault);
}

}  // namespace lockstep
