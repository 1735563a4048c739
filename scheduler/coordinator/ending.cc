// How the coordinator finds the first cause of a failure, and ends a job.
#include <algorithm>
#include <csignal>
#include <utility>

#include "scheduler/coordinator/coordinator.h"

namespace lockstep {
namespace {

// A dead process is reaped within milliseconds of its sockets' closing, even on a busy host.
constexpr Duration kWaitForBetterEvidence = std::chrono::seconds(1);
constexpr Duration kWaitForLastFigures = std::chrono::seconds(2);
// However short the grace is.
constexpr Duration kWaitForLastStep = std::chrono::seconds(2);

}  // namespace

void Coordinator::OnDisconnect(ConnectionId from) {
  const auto known = ranks_.find(from);
  if (known == ranks_.end()) return;
  Lose({.rank = known->second,
        .evidence = Evidence::kDisconnected,
        .what = "lost its connection to the coordinator"});
}

void Coordinator::OnExit(const proto::WorkerExit& exit, const std::string& last_words) {
  if (exit.slot() < 0 || exit.slot() >= options_.workers) return;
  WorkerStatus& worker = status_.workers[exit.slot()];
  worker.host = exit.host();
  if (exit.pid() != 0) worker.pid = exit.pid();
  const bool is_bad_input = exit.code() == ExitCodeOf(ErrorKind::kBadInput);
  Lose({.rank = exit.slot(),
        .what = exit.how(),
        .detail = last_words,
        .kind = is_bad_input ? ErrorKind::kBadInput : ErrorKind::kFailed});
}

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
  } else if (stage_ != Stage::kPlanning) {
    CheckSilence(now);
  }
}

void Coordinator::CheckSilence(Duration now) {
  for (int rank = 0; rank < options_.workers && stage_ < Stage::kEnding; ++rank) {
    const Member& member = members_[rank];
    if (member.connection && now - member.last_heard > options_.failure_timeout) {
      Lose({.rank = rank,
            .what = "stopped responding",
            .detail = absl::StrCat("no heartbeat came for ", SecondsOf(options_.failure_timeout),
                                   " s (cluster.failure_timeout)")});
    }
  }
}

void Coordinator::Lose(Fault fault) {
  if (const auto connection = std::exchange(members_[fault.rank].connection, std::nullopt)) {
    ranks_.erase(*connection);
  }
  Blame(std::move(fault));
  if (stage_ == Stage::kEnding && ranks_.empty()) Conclude();
}

void Coordinator::Blame(Fault fault) {
  if (stage_ >= Stage::kEnding) return;
  if (stage_ == Stage::kTrained && fault.rank >= holders_) return;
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
  if (stage_ < Stage::kTraining && !awaits_step) return StopNow();
  if (stage_ >= Stage::kPreparing && stage_ <= Stage::kTraining) BroadcastStop();
}

void Coordinator::BroadcastStop() {
  const auto command = NewCommand();
  command->mutable_stop();
  Broadcast(command);
}

void Coordinator::StopNow() {
  if (stop_ && stage_ < Stage::kEnding) End(fault_ ? Outcome{.state = JobState::kFailed} : *stop_);
}

void Coordinator::End(Outcome outcome) {
  outcome_ = std::move(outcome);
  if (stage_ != Stage::kEnding) {
    outcome_.orderly = stage_ == Stage::kTrained && std::ssize(ranks_) == options_.workers;
    stage_ = Stage::kEnding;
    deadline_ = clock_.Now() + kWaitForLastFigures;
    const auto command = NewCommand();
    command->mutable_dismiss()->set_orderly(outcome_.orderly);
    Broadcast(command);
  }
  if (ranks_.empty()) Conclude();
}

// Only now is the step known: the survivors' last heartbeats have brought it.
void Coordinator::Conclude() {
  if (std::exchange(stage_, Stage::kOver) == Stage::kOver) return;
  if (fault_) {
    const WorkerStatus& worker = status_.workers[fault_->rank];
    outcome_.kind = fault_->kind;
    outcome_.culprit = fault_->rank;
    outcome_.message =
        absl::StrCat("worker ", worker.rank, " (", worker.host,
                     worker.pid == 0 ? "" : absl::StrCat(", pid ", worker.pid), ") ", fault_->what,
                     " ", Moment(), fault_->detail.empty() ? "" : ": ", fault_->detail);
  } else if (outcome_.state == JobState::kStopped) {
    absl::StrAppend(&outcome_.message, " ", Moment());
  }
  status_.state = outcome_.state;
  status_.exit_code = outcome_.exit_code();
  status_.error = outcome_.state == JobState::kFailed ? outcome_.message : "";
}

std::string Coordinator::Moment() const {
  if (status_.state != JobState::kRunning)
    return status_.step == 0 ? "before the first step" : "before it could resume";
  if (status_.step == status_.steps) return absl::StrCat("after the last step, ", status_.step);
  if (outcome_.orderly) return absl::StrCat("after step ", status_.step);
  return absl::StrCat("at step ", status_.step + 1);
}

}  // namespace lockstep
