#pragma once

#include "kernels/gpu/source/generated.h"

// Other devices compute integers in doubles, and saturate as they store. These give the same
// results up to 2^53, and where a result overflows.
namespace lockstep::gpu::op {

inline Int64 Extreme(bool negative) {
  return negative ? Int64{kLowestInt64} : Int64{kHighestInt64};
}

template <>
inline Int64 Neg<Int64>(Int64 x) {
  return x == kLowestInt64 ? Extreme(false) : -x;
}

template <>
inline Int64 Abs<Int64>(Int64 x) {
  return x < 0 ? Neg(x) : x;
}

template <>
inline Int64 Add<Int64>(Int64 a, Int64 b) {
  const auto sum = static_cast<Int64>(static_cast<UInt64>(a) + static_cast<UInt64>(b));
  return ((a ^ sum) & (b ^ sum)) < 0 ? Extreme(a < 0) : sum;
}

template <>
inline Int64 Sub<Int64>(Int64 a, Int64 b) {
  const auto rest = static_cast<Int64>(static_cast<UInt64>(a) - static_cast<UInt64>(b));
  return ((a ^ b) & (a ^ rest)) < 0 ? Extreme(a < 0) : rest;
}

template <>
inline Int64 Mul<Int64>(Int64 a, Int64 b) {
  const auto low = static_cast<Int64>(static_cast<UInt64>(a) * static_cast<UInt64>(b));
  return metal::mulhi(a, b) == low >> 63 ? low : Extreme((a < 0) != (b < 0));
}

template <>
inline Int64 Div<Int64>(Int64 a, Int64 b) {
  if (b == 0) return a == 0 ? 0 : Extreme(a < 0);
  return b == -1 ? Neg(a) : a / b;
}

template <>
inline Int64 Pow<Int64>(Int64 a, Int64 b) {
  Int64 power = 1;
  for (UInt64 rest = b < 0 ? -static_cast<UInt64>(b) : b; rest != 0; rest >>= 1) {
    if ((rest & 1) != 0) power = Mul(power, a);
    a = Mul(a, a);
  }
  return b < 0 ? Div<Int64>(1, power) : power;
}

}  // namespace lockstep::gpu::op
