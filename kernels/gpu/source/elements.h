#pragma once

#include "kernels/gpu/source/language.h"

// Element types and vector access.
namespace lockstep::gpu {

struct Bf16 {
  unsigned short bits;
};

GPU_CONSTANT Int64 kLowestInt64 = -0x7FFFFFFFFFFFFFFFL - 1;
GPU_CONSTANT Int64 kHighestInt64 = 0x7FFFFFFFFFFFFC00L;  // That a double holds, as on the host.

GPU_INLINE float Infinity() { return FloatOfBits(0x7F800000); }

template <typename T>
GPU_INLINE bool IsNan(T x) {
  return isnan(static_cast<float>(x));
}

// Elements are computed as floats where those hold them exactly, and otherwise as Wide.
GPU_INLINE float Widen(bool x) { return x ? 1.0F : 0.0F; }
GPU_INLINE float Widen(Byte x) { return x; }
GPU_INLINE float Widen(Bf16 x) { return FloatOfBits(unsigned{x.bits} << 16); }
GPU_INLINE float Widen(float x) { return x; }
template <typename T>
GPU_INLINE Wide Widen(T x) {
  return static_cast<Wide>(x);
}

template <typename T, typename Lane>
GPU_INLINE T Saturate(Lane x, T lowest, T highest) {
  if (IsNan(x)) return 0;
  if (x <= static_cast<Lane>(lowest)) return lowest;
  return x >= static_cast<Lane>(highest) ? highest : static_cast<T>(x);
}

// As RoundTo does on the host.
template <typename Lane>
GPU_INLINE void Convert(Lane x, GPU_THREAD bool& to) {
  to = x != 0;
}
template <typename Lane>
GPU_INLINE void Convert(Lane x, GPU_THREAD Byte& to) {
  to = Saturate<Byte>(x, 0, 255);
}
template <typename Lane>
GPU_INLINE void Convert(Lane x, GPU_THREAD int& to) {
  to = Saturate<int>(x, -0x7FFFFFFF - 1, 0x7FFFFFFF);
}
template <typename Lane>
GPU_INLINE void Convert(Lane x, GPU_THREAD Int64& to) {
  to = Saturate<Int64>(x, kLowestInt64, kHighestInt64);
}
template <typename Lane>
GPU_INLINE void Convert(Lane x, GPU_THREAD Bf16& to) {
  const unsigned bits = BitsOf(static_cast<float>(x));
  to.bits = IsNan(x) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
template <typename Lane, typename T>
GPU_INLINE void Convert(Lane x, GPU_THREAD T& to) {
  to = static_cast<T>(x);
}

template <typename T, typename Lane>
GPU_INLINE T Narrow(Lane x) {
  T result;
  Convert(x, result);
  return result;
}

// Neighbouring elements that one instruction moves. Its address must be a multiple of its size.
template <typename T, int kWidth>
struct alignas(sizeof(T) * kWidth) Pack {
  T lanes[kWidth];
};

template <typename T>
GPU_INLINE GPU_DEVICE T* ArrayAt(GPU_DEVICE Byte* data) {
  return reinterpret_cast<GPU_DEVICE T*>(data);
}

template <typename T>
GPU_INLINE bool IsAligned(GPU_DEVICE const Byte* data) {
  return reinterpret_cast<UInt64>(data) % alignof(T) == 0;
}

// As a stride between lanes: they are one aligned Pack.
GPU_CONSTANT Int64 kPacked = -1;

template <typename T, int kWidth, Int64 kStride, typename Index>
GPU_INLINE Pack<T, kWidth> Load(GPU_DEVICE Byte* data, Index offset) {
  GPU_DEVICE const T* first = ArrayAt<T>(data) + offset;
  Pack<T, kWidth> pack;
  if (kStride == kPacked) {
    pack = *reinterpret_cast<GPU_DEVICE const Pack<T, kWidth>*>(first);
  } else {
    for (int lane = 0; lane < kWidth; ++lane) pack.lanes[lane] = first[lane * kStride];
  }
  return pack;
}

template <typename T, int kWidth, Int64 kStride, typename Index>
GPU_INLINE void Store(GPU_DEVICE Byte* data, Index offset, GPU_THREAD const Pack<T, kWidth>& pack) {
  GPU_DEVICE T* first = ArrayAt<T>(data) + offset;
  if (kStride == kPacked) {
    *reinterpret_cast<GPU_DEVICE Pack<T, kWidth>*>(first) = pack;
  } else {
    for (int lane = 0; lane < kWidth; ++lane) first[lane * kStride] = pack.lanes[lane];
  }
}

}  // namespace lockstep::gpu
