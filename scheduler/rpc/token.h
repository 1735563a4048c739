#pragma once

#include <cstddef>
#include <string_view>

namespace lockstep {

// The metadata key under which every call carries its job's token.
inline constexpr const char* kTokenMetadata = "lockstep-token";

// Takes the same time wherever the two differ, so that timing gives no part of the token away.
inline bool TokenMatches(std::string_view given, std::string_view token) {
  if (given.size() != token.size()) return false;
  volatile int difference = 0;
  for (size_t i = 0; i < token.size(); ++i) difference = difference | (given[i] ^ token[i]);
  return difference == 0;
}

}  // namespace lockstep
