#pragma once

#include <array>
#include <cstdint>

namespace lockstep {

// A random order of [0, size) that is computed, never stored, so any step of an epoch over any
// amount of data is found at once. Results depend on it, so it never changes.
class Permutation {
 public:
  Permutation(int64_t size, uint64_t seed, int64_t epoch);

  int64_t operator()(int64_t position) const;

 private:
  uint64_t Encipher(uint64_t value) const;

  uint64_t size_;
  int low_bits_ = 0;
  int high_bits_ = 0;
  std::array<std::array<uint64_t, 2>, 6> keys_ = {};
};

}  // namespace lockstep
