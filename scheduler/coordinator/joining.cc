// How the coordinator gathers its workers.
#include "absl/strings/str_join.h"
#include "scheduler/coordinator/coordinator.h"

namespace lockstep {

void Coordinator::Admit(ConnectionId from, const proto::Report::Hello& hello) {
  const int rank = hello.seat().has_slot() ? hello.seat().slot() : -1;
  if (stage_ != Stage::kJoining || rank < 0 || rank >= options_.workers || members_[rank].joined) {
    // A worker that is merely late for the end has done nothing wrong.
    return Refuse(from,
                  stage_ >= Stage::kEnding ? "" : "the job takes only the workers that it started");
  }
  members_[rank] = {.connection = from, .joined = true};
  ranks_[from] = rank;
  hellos_[rank] = hello;
  status_.workers[rank].host = hello.host();
  status_.workers[rank].pid = hello.pid();
  if (hello.build() != options_.build) {
    return Blame(
        {.rank = rank,
         .what = "was refused",
         .detail = absl::StrCat("it runs build ", hello.build(), ", and the coordinator ",
                                options_.build, ". Install the same Lockstep on every host"),
         .kind = ErrorKind::kBadInput});
  }
  if (--unfinished_ == 0 && !fault_) Seat();
}

void Coordinator::Refuse(ConnectionId connection, const std::string& why) {
  const auto command = NewCommand();
  command->mutable_dismiss()->set_refusal(why);
  outbox_.Send(connection, command);
}

void Coordinator::AwaitWorkers(Duration now) {
  constexpr Duration kLongestSilence = std::chrono::minutes(1);
  if (now >= deadline_) {
    Fail(Error(ErrorKind::kTimedOut,
               absl::StrCat("gave up waiting for workers after ", SecondsOf(options_.join_timeout),
                            " s (cluster.wait_timeout): ", WhoHasJoined(), options_.join_advice)));
  } else if (now >= next_reminder_) {
    next_reminder_ = now + std::min(2 * now, kLongestSilence);
    status_.state = JobState::kWaiting;
    observer_.OnWaiting(WhoHasJoined());
  }
}

std::string Coordinator::WhoHasJoined() const {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> missing;
  for (int rank = 0; rank < options_.workers && missing.size() <= kMostNamed; ++rank) {
    if (!members_[rank].joined)
      missing.push_back(missing.size() < kMostNamed ? absl::StrCat(rank) : "...");
  }
  return absl::StrCat(ranks_.size(), " of ", options_.workers,
                      " joined (missing: ", absl::StrJoin(missing, ", "), ")");
}

}  // namespace lockstep
