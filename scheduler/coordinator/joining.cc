// How the coordinator gathers its workers, at first and later.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "scheduler/coordinator/coordinator.h"

namespace lockstep {
namespace {

std::string OtherBuild(const proto::Report::Hello& hello, const std::string& build) {
  return absl::StrCat("it runs build ", hello.build(), ", and the coordinator ", build,
                      ". Install the same Lockstep on every host");
}

WorkerStatus StatusOfMember(const Member& member, const std::string& device) {
  const int gpu = member.hello.seat().gpu().index();
  return {.rank = member.rank,
          .host = member.hello.host(),
          .pid = member.hello.pid(),
          .device = device == "cpu" ? device : absl::StrCat(device, ":", gpu),
          .peak_bytes = member.peak_bytes,
          .sent_bytes = member.sent_bytes,
          .slot = member.slot()};
}

}  // namespace

void Coordinator::Admit(ConnectionId from, proto::Report::Hello hello) {
  // A worker that is merely late for the end has done nothing wrong.
  if (stage_ >= Stage::kEnding) return Dismiss(from, "");
  const bool is_expected = stage_ == Stage::kJoining && hello.seat().has_slot();
  if (const std::string why = WhyNotAdmitted(hello); !why.empty()) return Dismiss(from, why);
  hello.mutable_seat()->set_is_guest(!hello.seat().has_slot());
  if (hello.seat().is_guest()) hello.mutable_seat()->set_slot(next_guest_++);
  const int slot = slots_[from] = hello.seat().slot();
  Member& member = members_[slot] = {.connection = from, .hello = hello, .is_warm = is_expected};
  if (!is_expected) {
    if (recovers_) Warm(member);
    return;
  }
  status_.workers[slot].host = hello.host();
  status_.workers[slot].pid = hello.pid();
  if (hello.build() != options_.build) {
    Incident refusal = Incident::Of(member, Evidence::kConclusive, "was refused",
                                    OtherBuild(hello, options_.build));
    refusal.kind = ErrorKind::kBadInput;
    return Blame(std::move(refusal));
  }
  if (++unfinished_ == options_.workers && !fault_) Seat();
}

// Empty if it is.
std::string Coordinator::WhyNotAdmitted(const proto::Report::Hello& hello) const {
  constexpr size_t kMostMembers = 1024;
  const int slot = hello.seat().slot();
  if (hello.seat().has_slot()) {
    if (slot < 0 || slot >= options_.workers) return absl::StrCat("the job has no worker ", slot);
    if (members_.contains(slot)) return absl::StrCat("the job has a worker ", slot, " already");
    if (stage_ == Stage::kJoining) return "";
  }
  if (!options_.is_elastic) return "the job cannot change its workers, as none under mpirun can";
  if (hello.build() != options_.build) return OtherBuild(hello, options_.build);
  if (std::max<size_t>(members_.size(), stage_ == Stage::kJoining ? options_.workers : 0) >=
      kMostMembers) {
    return absl::StrCat("a job has at most ", kMostMembers, " workers");
  }
  std::vector<proto::Report::Hello> all;
  all.reserve(members_.size() + 1);
  for (const auto& [other_slot, member] : members_) all.push_back(member.hello);
  all.push_back(hello);
  try {
    SeatWorkers(all, options_.equipment);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

void Coordinator::Dismiss(ConnectionId connection, const std::string& refusal) {
  const auto command = NewCommand();
  command->mutable_dismiss()->set_refusal(refusal);
  command->mutable_dismiss()->set_exit_code(outcome_.exit_code());
  outbox_.Send(connection, command);
}

// It opens the data and its device while the others train, and a fault in that is its own.
void Coordinator::Warm(Member& newcomer) {
  proto::Command::Prepare place = SeatWorkers({&newcomer.hello, 1}, options_.equipment).front();
  place.set_workers(0);
  SendWork(options_.newcomers_work, {&newcomer});
  SendPlace(newcomer, std::move(place));
}

void Coordinator::HearNewcomer(Member& newcomer, const proto::Report& report) {
  if (report.has_failed()) return Evict(newcomer, "could not join", report.failed().message());
  if (!report.has_ready()) return;
  newcomer.is_warm = has_newcomers_ = true;
  ListStandby();
  if (stage_ == Stage::kWaiting) stage_ = Stage::kPlanning;
}

// It goes once no generation needs it or its state.
void Coordinator::LetLeave(Member& guest) {
  if (stage_ >= Stage::kEnding) return;
  guest.is_leaving = true;
  const bool is_idle =
      stage_ == Stage::kTraining ? guest.rank >= ranks_ : stage_ == Stage::kWaiting;
  if (guest.rank >= 0 && !is_idle) return Pause();
  Dismiss(guest.connection, "");
  Remove(guest.slot());
  if (stage_ == Stage::kWaiting) stage_ = Stage::kPlanning;
}

void Coordinator::DismissLeavers(int first_rank) {
  for (const Member* member : Crew(/*with_spares=*/true)) {
    if (!member->is_leaving || member->rank < first_rank) continue;
    if (member->has_trained) AddCause(Incident::Of(*member, Evidence::kNoFault, "left"));
    Dismiss(member->connection, "");
    Remove(member->slot());
  }
}

void Coordinator::Wait(const std::string& lack) {
  if (stage_ != Stage::kPlanning) return;
  DismissLeavers(0);
  Enlist(Muster().staying);
  stage_ = Stage::kWaiting;
  status_.state = JobState::kWaiting;
  lack_ = lack;
  waiting_since_ = waiting_since_.value_or(clock_.Now());
  deadline_ = *waiting_since_ + options_.join_timeout;
  // By then it is known how a worker died, and a replacement may have come.
  next_reminder_ = clock_.Now() + kWaitForBetterEvidence;
}

void Coordinator::AwaitWorkers(Duration now) {
  constexpr Duration kLongestSilence = std::chrono::minutes(1);
  if (now < std::min(deadline_, next_reminder_)) return;
  Announce("");
  const bool is_first = stage_ == Stage::kJoining;
  const std::string lack = is_first ? WhoHasJoined() : lack_;
  if (now >= deadline_) {
    const std::string since = last_loss_.empty() ? "" : ", since " + last_loss_;
    return Fail(Error(ErrorKind::kTimedOut, absl::StrCat("gave up waiting for workers after ",
                                                         SecondsOf(options_.join_timeout),
                                                         " s (cluster.wait_timeout): ", lack,
                                                         is_first ? options_.join_advice : since)));
  }
  next_reminder_ = now + std::min(2 * (now - waiting_since_.value_or(Duration())), kLongestSilence);
  status_.state = JobState::kWaiting;
  observer_.OnWaiting(lack);
}

std::string Coordinator::WhoHasJoined() const {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> missing;
  for (int slot = 0; slot < options_.workers && missing.size() <= kMostNamed; ++slot) {
    if (!members_.contains(slot))
      missing.push_back(missing.size() < kMostNamed ? absl::StrCat(slot) : "...");
  }
  return absl::StrCat(unfinished_, " of ", options_.workers,
                      " joined (missing: ", absl::StrJoin(missing, ", "), ")");
}

void Coordinator::Seat() {
  try {
    Enlist(options_.workers);
  } catch (const Error& error) {
    return Fail(error);
  }
  status_.state = JobState::kStarting;
  stage_ = Stage::kPlanning;
  observer_.OnMilestone(status_);
  if (!options_.work.empty()) Prepare(options_.work, options_.workers, 1);
}

Roster Coordinator::Muster() const {
  Roster roster;
  for (const bool is_leaving : {false, true}) {
    for (const auto& [slot, member] : members_) {
      if (!member.is_warm || member.is_leaving != is_leaving) continue;
      roster.hellos.push_back(member.hello);
      roster.holdings.push_back(member.holding);
      roster.staying += is_leaving ? 0 : 1;
    }
  }
  roster.places = SeatWorkers(roster.hellos, options_.equipment);
  return roster;
}

// Gives the roster its ranks.
Roster Coordinator::Enlist(int ranks) {
  Roster roster = Muster();
  ranks_ = ranks;
  status_.workers.clear();
  status_.backend = ranks > 1 ? roster.places.front().transport() : "";
  for (int rank = 0; rank < std::ssize(roster.hellos); ++rank) {
    Member& member = members_.at(roster.hellos[rank].seat().slot());
    member.rank = rank;
    if (rank >= ranks) continue;
    status_.workers.push_back(StatusOfMember(member, options_.equipment.device));
    status_.workers.back().threads = roster.places[rank].threads();
  }
  ListStandby();
  return roster;
}

void Coordinator::ListStandby() {
  status_.standby.clear();
  for (const auto& [slot, member] : members_) {
    if (member.is_warm && (member.rank < 0 || member.rank >= ranks_))
      status_.standby.push_back(StatusOfMember(member, options_.equipment.device));
  }
}

}  // namespace lockstep
