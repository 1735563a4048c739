#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kernels/base/error.h"

namespace lockstep {

enum class JobState : uint8_t { kStarting, kWaiting, kRunning, kStopped, kDone, kFailed };

inline int ExitCodeOf(ErrorKind kind) {
  if (kind == ErrorKind::kBadInput) return 2;
  return kind == ErrorKind::kTimedOut ? 75 : 1;
}

// How a job ended.
struct Outcome {
  JobState state = JobState::kDone;
  int signal = 0;                       // What stopped it; 0 for trainctl stop.
  ErrorKind kind = ErrorKind::kFailed;  // Why it failed.
  std::string message;                  // Empty when it is done.
  std::optional<int> culprit;           // The worker whose log has more to say.
  bool orderly = false;                 // Whether every worker was idle when it was dismissed.

  int exit_code() const {
    if (state == JobState::kFailed) return ExitCodeOf(kind);
    return signal == 0 ? 0 : 128 + signal;
  }
};

}  // namespace lockstep
