#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kernels/base/error.h"

namespace lockstep {

enum class JobState : uint8_t { kStarting, kRunning, kStopped, kDone, kFailed };

// How a job ended.
struct Outcome {
  JobState state = JobState::kDone;
  int signal = 0;                       // What stopped it.
  ErrorKind kind = ErrorKind::kFailed;  // Why it failed.
  std::string message;                  // Empty when it is done.
  std::optional<int> culprit;           // The rank whose log has more to say.
};

}  // namespace lockstep
