#pragma once

#include <cstdint>

// For counts that are not negative.
namespace lockstep {

constexpr int64_t DivideUp(int64_t count, int64_t unit) {
  return count / unit + (count % unit > 0 ? 1 : 0);  // Adding first could overflow.
}
constexpr int64_t RoundUp(int64_t count, int64_t unit) { return DivideUp(count, unit) * unit; }

}  // namespace lockstep
