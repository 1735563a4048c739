#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace lockstep {

// The metadata key under which every call carries its job's token.
inline constexpr const char* kTokenMetadata = "lockstep-token";
// The coordinator sends this key at once if it takes the call, so a refusal differs from a loss.
inline constexpr const char* kWelcomeMetadata = "lockstep-welcome";

// Whether a text can be a token. It travels in a header, so it is printable.
inline bool IsToken(std::string_view text) {
  constexpr size_t kShortest = 16;
  constexpr size_t kLongest = 256;
  return text.size() >= kShortest && text.size() <= kLongest &&
         std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

// Takes the same time wherever the two differ, so that timing gives no part of the token away.
inline bool TokenMatches(std::string_view given, std::string_view token) {
  if (given.size() != token.size()) return false;
  volatile int difference = 0;
  for (size_t i = 0; i < token.size(); ++i) difference = difference | (given[i] ^ token[i]);
  return difference == 0;
}

}  // namespace lockstep
