#pragma once

// What kernels/gpu/source asks of a language, in Metal.
#include <metal_stdlib>

// Nested namespaces are C++17, which Metal takes as an extension.
#pragma clang diagnostic ignored "-Wc++17-extensions"

#define GPU_DEVICE device
#define GPU_SHARED threadgroup
#define GPU_THREAD thread
#define GPU_CONSTANT static constant constexpr

#include "kernels/gpu/source/block.h"

// The arguments hold the GPU's addresses of the operands, as Metal 3 allows. They are copied to the
// thread's own address space, in which the shared functions take them.
// clang-format off
#define GPU_ENTRY(name, Args)                                                                      \
  [[max_total_threads_per_threadgroup(256)]] kernel void name(                                     \
      constant Args& bound [[buffer(0)]], threadgroup float4* shared [[threadgroup(0)]],           \
      uint index [[thread_index_in_threadgroup]], uint2 block [[threadgroup_position_in_grid]]) {  \
    const Args args = bound;                                                                       \
    Run##name(args, Thread{index, block.x, block.y, reinterpret_cast<threadgroup Byte*>(shared)}); \
  }
// clang-format on

namespace lockstep::gpu {

static_assert(kBlockThreads == 256, "GPU_ENTRY says so");

using Wide = Int64;

using metal::isfinite;
using metal::max;
using metal::min;
using metal::precise::exp;
using metal::precise::fabs;
using metal::precise::fmax;
using metal::precise::log;
using metal::precise::pow;
using metal::precise::sqrt;
using metal::precise::tanh;

inline void Barrier() { metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup); }

template <typename T>
inline T Shuffle(T value, unsigned lane) {
  return metal::simd_shuffle(value, static_cast<ushort>(lane));
}

template <typename T>
inline T ShuffleXor(T value, unsigned bits) {
  return metal::simd_shuffle_xor(value, static_cast<ushort>(bits));
}

// Metal shuffles no more than 32 bits.
inline Int64 ShuffleXor(Int64 value, unsigned bits) {
  const UInt64 low = ShuffleXor(static_cast<unsigned>(value), bits);
  const UInt64 high = ShuffleXor(static_cast<unsigned>(value >> 32), bits);
  return static_cast<Int64>(high << 32 | low);
}

inline unsigned Ballot(bool vote) {
  return static_cast<unsigned>(static_cast<metal::simd_vote::vote_t>(metal::simd_ballot(vote)));
}
inline unsigned LowestBit(unsigned bits) { return metal::ctz(bits); }

inline float FloatOfBits(unsigned bits) { return as_type<float>(bits); }
inline unsigned BitsOf(float x) { return as_type<unsigned>(x); }

// By its bits, since metal::isnan is reported to be wrong in large threadgroups on M2.
inline bool isnan(float x) {  // NOLINT(readability-identifier-naming): C's name.
  return (BitsOf(x) & 0x7FFFFFFF) > 0x7F800000;
}

// Metal's compiler gets x / 65536 % n wrong, unless it cannot see where the quotient came from.
template <typename T>
inline T Opaque(T x) {
  const volatile T hidden = x;
  return hidden;
}

// Metal has no log1p. The quotient takes out what rounding 1 + x has put in (Kahan).
inline float log1p(float x) {  // NOLINT(readability-identifier-naming): C's name.
  const float sum = 1 + x;
  if (sum == 1) return x;
  return x > 1 ? log(sum) : log(sum) * (x / (sum - 1));
}

// Nor has it erfc. As on the CPU, the tail is the bell times a polynomial in t.
inline float NormalCdf(float x) {
  const float t = 1 / (fabs(x) * 0.3125F + 1);
  float factor = 0.0352628738F;
  factor = factor * t - 0.135583031F;
  factor = factor * t + 0.140069542F;
  factor = factor * t - 0.00433711863F;
  factor = factor * t + 0.105339999F;
  factor = factor * t + 0.109683214F;
  factor = factor * t + 0.124902165F;
  factor = factor * t + 0.124662446F;
  const float tail = exp(-0.5F * x * x) * t * factor;
  return x < 0 ? tail : 1 - tail;
}

}  // namespace lockstep::gpu

using namespace lockstep::gpu;
