#pragma once

#include <bit>
#include <cstdint>

namespace lockstep {

// The upper half of a float: the same range, and 8 significant bits.
class BFloat16 {
 public:
  BFloat16() = default;
  // Rounds to nearest, ties to even.
  explicit constexpr BFloat16(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
    bits_ = is_nan ? 0x7FC0 : static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
  }

  constexpr operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  uint16_t bits_ = 0;
};

}  // namespace lockstep
