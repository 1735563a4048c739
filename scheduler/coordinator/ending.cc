// How the coordinator ends a job, and names the first cause if it has failed.
#include <algorithm>
#include <csignal>
#include <utility>

#include "scheduler/coordinator/coordinator.h"

namespace lockstep {
namespace {

constexpr Duration kWaitForLastFigures = std::chrono::seconds(2);
// However short the grace is.
constexpr Duration kWaitForLastStep = std::chrono::seconds(2);

}  // namespace

void Coordinator::Tick() {
  const Duration now = clock_.Now();
  if (stage_ >= Stage::kEnding) {
    if (now >= deadline_) Conclude();
  } else if (fault_) {
    // mpirun answers a death with SIGTERM, and soon after with SIGKILL.
    if (now >= deadline_ || (stop_ && fault_->evidence == Evidence::kDisconnected))
      End({.state = JobState::kFailed});
  } else if (stop_deadline_ && now >= *stop_deadline_) {
    StopNow();
  } else if (stage_ == Stage::kJoining) {
    AwaitWorkers(now);
  } else {
    CheckSilence(now);
    if (stage_ == Stage::kWaiting) AwaitWorkers(now);
  }
}

void Coordinator::Blame(Incident fault) {
  if (stage_ >= Stage::kEnding) return;
  if (fault_ && fault.pid == 0 && fault.slot == fault_->slot) fault.pid = fault_->pid;
  if (!fault_) deadline_ = clock_.Now() + kWaitForBetterEvidence;
  if (!fault_ || fault.evidence > fault_->evidence) fault_ = std::move(fault);
  if (fault_->evidence == Evidence::kConclusive) End({.state = JobState::kFailed});
}

void Coordinator::Complete() {
  if (stage_ >= Stage::kEnding) return;
  fault_.reset();
  End({.state = JobState::kDone});
}

void Coordinator::Fail(const Error& error) {
  if (stage_ >= Stage::kEnding) return;
  fault_.reset();
  End({.state = JobState::kFailed, .kind = error.kind(), .message = error.what()});
}

void Coordinator::Stop(int signal, const std::string& cause) {
  is_terminating_ = is_terminating_ || (signal != 0 && signal != SIGUSR1);
  if (is_terminating_ && options_.grace > Duration() && !stop_deadline_)
    stop_deadline_ = clock_.Now() + std::max(kWaitForLastStep, options_.grace * 3 / 4);
  if (stop_) return;
  stop_ = {.state = JobState::kStopped, .signal = signal, .message = "stopped by " + cause};
  // Until they have joined, workers may have died of the same signal. Later ones pass it on.
  if (generation_ == 0 && outcome_.state == JobState::kFailed) {
    fault_.reset();
    stage_ = std::min(stage_, Stage::kEnding);
    return End(*stop_);
  }
  if (stage_ == Stage::kJoining) absl::StrAppend(&stop_->message, " with ", WhoHasJoined(), ",");
  // Ranks that have joined MPI can leave it in order only after a step.
  const bool awaits_step = generation_ > 0 && !is_terminating_ && status_.backend == "mpi";
  if (kept_generation_ == 0 && !awaits_step) return StopNow();
  if (stage_ == Stage::kWaiting) stage_ = Stage::kPlanning;
  if (stage_ >= Stage::kPreparing && stage_ <= Stage::kTraining) BroadcastStop(/*is_pause=*/false);
}

void Coordinator::BroadcastStop(bool is_pause) {
  const auto command = NewCommand();
  command->mutable_stop()->set_is_pause(is_pause);
  Broadcast(command);
}

void Coordinator::StopNow() {
  if (stop_ && stage_ < Stage::kEnding) End(fault_ ? Outcome{.state = JobState::kFailed} : *stop_);
}

void Coordinator::End(Outcome outcome) {
  outcome_ = std::move(outcome);
  if (fault_) outcome_.kind = fault_->kind;
  if (stage_ != Stage::kEnding) {
    outcome_.orderly =
        stage_ == Stage::kTrained && std::ssize(Crew(/*with_spares=*/false)) == ranks_;
    stage_ = Stage::kEnding;
    deadline_ = clock_.Now() + kWaitForLastFigures;
    const auto command = NewCommand();
    command->mutable_dismiss()->set_orderly(outcome_.orderly);
    command->mutable_dismiss()->set_exit_code(outcome_.exit_code());
    for (const auto& [connection, slot] : slots_) outbox_.Send(connection, command);
  }
  if (members_.empty()) Conclude();
}

// Only now is the step known: the survivors' last heartbeats have brought it.
void Coordinator::Conclude() {
  if (std::exchange(stage_, Stage::kOver) == Stage::kOver) return;
  Announce("");
  if (fault_) {
    outcome_.culprit = fault_->slot;
    outcome_.message = fault_->Sentence(Moment());
    if (troubles_at_step_ == kMostTroublesAtStep)
      absl::StrAppend(&outcome_.message, ". That step has now failed ", troubles_at_step_,
                      " times");
  } else if (outcome_.state == JobState::kStopped) {
    absl::StrAppend(&outcome_.message, " ", Moment());
  }
  status_.state = outcome_.state;
  status_.exit_code = outcome_.exit_code();
  status_.error = outcome_.state == JobState::kFailed ? outcome_.message : "";
}

std::string Coordinator::Moment() const {
  if (kept_generation_ == 0)
    return status_.step == 0 ? "before the first step" : "before it could resume";
  if (status_.step == status_.steps) return absl::StrCat("after the last step, ", status_.step);
  if (outcome_.orderly) return absl::StrCat("after step ", status_.step);
  return absl::StrCat("at step ", status_.step + 1);
}

}  // namespace lockstep
