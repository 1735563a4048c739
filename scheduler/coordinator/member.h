#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/coordinator/awake_clock.h"
#include "scheduler/rpc/channel.h"

// What a coordinator knows of its workers.
namespace lockstep {

// What a worker has kept of the last generation that trained.
struct Holding {
  int rank = -1;
  std::optional<int64_t> step;  // It has that rank's state after this step.
};

// A worker, from its hello until it is gone.
struct Member {
  ConnectionId connection = 0;
  proto::Report::Hello hello;
  int64_t generation = 0;  // The last that it has been told of.
  int rank = -1;           // In the current one, if it is part of it. Spare ones come last.
  bool is_warm = false;    // Whether a generation can take it without waiting for it.
  bool has_trained = false;
  bool is_leaving = false;
  bool owes_answer = false;  // The one that ends this stage.
  Duration last_heard{};
  Holding holding;
  int64_t peak_bytes = 0;
  int64_t sent_bytes = 0;

  int slot() const { return hello.seat().slot(); }
  bool is_guest() const { return hello.seat().is_guest(); }
};

// The workers that the next generation can have, in the order of their ranks.
struct Roster {
  std::vector<proto::Report::Hello> hellos;
  std::vector<proto::Command::Prepare> places;
  std::vector<Holding> holdings;
  int staying = 0;  // The rest have asked to leave.
};

// Something that has happened to a worker.
struct Incident {
  // When a worker dies its peers fail too, and may be heard first. So the weaker kinds of evidence
  // wait a moment for a stronger one.
  enum class Evidence : uint8_t { kNoFault, kReported, kDisconnected, kConclusive };

  int slot = 0;
  std::string host;
  int pid = 0;  // 0 if it is not known.
  Evidence evidence = Evidence::kConclusive;
  std::string what;  // Completes "worker 1 ...".
  std::string detail;
  ErrorKind kind = ErrorKind::kFailed;

  static Incident Of(const Member& member, Evidence evidence, std::string what,
                     std::string detail = "") {
    return {member.slot(), member.hello.host(), member.hello.pid(),
            evidence,      std::move(what),     std::move(detail)};
  }

  bool Concerns(int other_slot, int other_pid) const {
    return slot == other_slot && (pid == other_pid || pid == 0 || other_pid == 0);
  }
  // `moment` is such as "at step 5".
  std::string Sentence(const std::string& moment) const {
    return absl::StrCat("worker ", slot, " (", host, pid == 0 ? "" : absl::StrCat(", pid ", pid),
                        ") ", what, " ", moment, detail.empty() ? "" : ": ", detail);
  }
};

// A fault that has ended this many generations at one step ends the job.
inline constexpr int kMostTroublesAtStep = 3;
// A dead process is reaped within milliseconds of its sockets' closing, even on a busy host.
inline constexpr Duration kWaitForBetterEvidence = std::chrono::seconds(1);

}  // namespace lockstep
