#include "engine/data/permutation.h"

#include <algorithm>
#include <bit>

#include "kernels/base/philox.h"

namespace lockstep {
namespace {

// A Feistel network on fewer bits is measurably biased.
constexpr int kFewestBits = 8;

// The top `bits` of SplitMix64's finaliser (Steele et al., 2014).
uint64_t MixedBits(uint64_t value, int bits) {
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
  return value >> (64 - bits);
}

}  // namespace

Permutation::Permutation(int64_t size, uint64_t seed, int64_t epoch) : size_(size) {
  const int bits = std::max<int>(std::bit_width(size_ - 1), kFewestBits);
  low_bits_ = bits / 2;
  high_bits_ = bits - low_bits_;
  for (uint32_t round = 0; round < keys_.size(); ++round) {
    keys_[round] = std::bit_cast<std::array<uint64_t, 2>>(
        Philox(seed, epoch, round, StreamOf("data.shuffle")));
  }
}

// A Feistel network permutes the numbers of that many bits, whatever its round function.
uint64_t Permutation::Encipher(uint64_t value) const {
  uint64_t high = value >> low_bits_;
  uint64_t low = value ^ (high << low_bits_);
  for (const auto& [high_key, low_key] : keys_) {
    high ^= MixedBits(low + high_key, high_bits_);
    low ^= MixedBits(high + low_key, low_bits_);
  }
  return high << low_bits_ | low;
}

// Following a cycle until it comes back below the size gives a permutation of that range.
int64_t Permutation::operator()(int64_t position) const {
  uint64_t value = Encipher(position);
  while (value >= size_) value = Encipher(value);
  return static_cast<int64_t>(value);
}

}  // namespace lockstep
