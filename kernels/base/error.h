#pragma once

#include <stdexcept>
#include <string>

#include "absl/strings/str_cat.h"

namespace lockstep {

enum class ErrorKind {
  kBadInput,  // The job, its flags or its data are wrong. Trying again cannot help.
  kFailed,    // Something outside went wrong: a peer, the disk, a diverged loss.
  kAborted,   // A wait was cut short on purpose; the cause is reported elsewhere.
  kTimedOut,  // Workers did not arrive in time.
};

// The one exception that Lockstep throws. Its message says what, where and what to do.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

template <typename... Parts>
Error BadInput(const Parts&... parts) {
  return Error(ErrorKind::kBadInput, absl::StrCat(parts...));
}

template <typename... Parts>
Error Failure(const Parts&... parts) {
  return Error(ErrorKind::kFailed, absl::StrCat(parts...));
}

}  // namespace lockstep
