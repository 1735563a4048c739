// How the coordinator finds the first cause of a failure, and ends a job.
#include <utility>

#include "scheduler/coordinator/coordinator.h"

namespace lockstep {
namespace {

// A dead process is reaped within milliseconds of its sockets' closing, even on a busy host.
constexpr Duration kWaitForBetterEvidence = std::chrono::seconds(1);
constexpr Duration kWaitForLastFigures = std::chrono::seconds(2);

std::string SecondsText(Duration duration) {
  return absl::StrCat(std::chrono::duration<double>(duration).count(), " s");
}

}  // namespace

void Coordinator::OnDisconnect(ConnectionId from) {
  const auto known = ranks_.find(from);
  if (known == ranks_.end()) return;
  Lose({.rank = known->second,
        .evidence = Evidence::kDisconnected,
        .what = "lost its connection to the coordinator"});
}

void Coordinator::OnExit(int slot, const std::string& host, int pid, const std::string& how) {
  status_.workers[slot].host = host;
  status_.workers[slot].pid = pid;
  Lose({.rank = slot, .what = how});
}

void Coordinator::Tick() {
  const Duration now = clock_.Now();
  if (stage_ >= Stage::kEnding) {
    if (now >= deadline_) Conclude();
  } else if (fault_) {
    if (now >= deadline_) End({.state = JobState::kFailed});
  } else if (stage_ != Stage::kJoining) {
    CheckSilence(now);
  } else if (now >= deadline_) {
    Fail(Error(ErrorKind::kTimedOut,
               absl::StrCat("gave up waiting for workers: ", ranks_.size(), " of ",
                            options_.workers, " joined in ", SecondsText(options_.join_timeout))));
  }
}

void Coordinator::CheckSilence(Duration now) {
  for (int rank = 0; rank < options_.workers && stage_ < Stage::kEnding; ++rank) {
    const Member& member = members_[rank];
    if (member.connection && now - member.last_heard > options_.failure_timeout) {
      Lose({.rank = rank,
            .what = "stopped responding",
            .detail = absl::StrCat("no heartbeat came for ", SecondsText(options_.failure_timeout),
                                   " (cluster.failure_timeout)")});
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
  if (stage_ == Stage::kTrained && fault.rank != 0) return;  // Rank 0 has all that is needed.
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

void Coordinator::Stop(int signal, const std::string& signal_text) {
  if (stage_ >= Stage::kEnding && outcome_.state != JobState::kFailed) return;
  fault_.reset();
  End({.state = JobState::kStopped, .signal = signal, .message = "stopped by " + signal_text});
}

void Coordinator::End(Outcome outcome) {
  outcome_ = std::move(outcome);
  if (stage_ != Stage::kEnding) {
    stage_ = Stage::kEnding;
    deadline_ = clock_.Now() + kWaitForLastFigures;
    const auto command = NewCommand();
    command->mutable_dismiss();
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
    outcome_.message = absl::StrCat("worker ", worker.rank, " (", worker.host, ", pid ", worker.pid,
                                    ") ", fault_->what, " ", Moment(),
                                    fault_->detail.empty() ? "" : ": ", fault_->detail);
  } else if (outcome_.state == JobState::kStopped) {
    absl::StrAppend(&outcome_.message, " ", Moment());
  }
  status_.state = outcome_.state;
  status_.error = outcome_.state == JobState::kFailed ? outcome_.message : "";
}

std::string Coordinator::Moment() const {
  if (status_.step == 0 && status_.state != JobState::kRunning) return "before the first step";
  if (status_.step == status_.steps) return absl::StrCat("after the last step, ", status_.step);
  return absl::StrCat("at step ", status_.step + 1);
}

}  // namespace lockstep
