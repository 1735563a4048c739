#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "kernels/base/error.h"

namespace lockstep {

inline std::string ErrorNumberText(int number) { return std::generic_category().message(number); }

// A failure whose message ends with what errno says.
template <typename... Parts>
Error SystemFailure(const Parts&... parts) {
  const int number = errno;
  return Failure(parts..., ": ", ErrorNumberText(number));
}

}  // namespace lockstep
