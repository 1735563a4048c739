#pragma once

// Element types and vector access. NVRTC compiles this too, so it includes nothing.
namespace lockstep::cuda {

using Int64 = long long;

struct Bf16 {
  unsigned short bits;
};

__device__ inline float Infinity() { return __uint_as_float(0x7F800000); }

// Elements are computed as floats where those hold them exactly, and otherwise as doubles.
__device__ inline float Widen(bool x) { return x ? 1.0F : 0.0F; }
__device__ inline float Widen(unsigned char x) { return x; }
__device__ inline float Widen(Bf16 x) { return __uint_as_float(unsigned{x.bits} << 16); }
__device__ inline float Widen(float x) { return x; }
__device__ inline double Widen(int x) { return x; }
__device__ inline double Widen(Int64 x) { return static_cast<double>(x); }
__device__ inline double Widen(double x) { return x; }

template <typename T, typename Real>
__device__ T Saturate(Real x, double lowest, double highest) {
  if (isnan(x)) return 0;
  return static_cast<T>(x < lowest ? lowest : x > highest ? highest : x);
}

// As RoundTo does on the host.
template <typename Real>
__device__ void Convert(Real x, bool& to) {
  to = x != 0;
}
template <typename Real>
__device__ void Convert(Real x, unsigned char& to) {
  to = Saturate<unsigned char>(x, 0, 255);
}
template <typename Real>
__device__ void Convert(Real x, int& to) {
  to = Saturate<int>(x, -0x1p31, 0x1p31 - 1);
}
template <typename Real>
__device__ void Convert(Real x, Int64& to) {
  to = Saturate<Int64>(x, -0x1p63, 0x1p63 - 1024);
}
template <typename Real>
__device__ void Convert(Real x, Bf16& to) {
  const unsigned bits = __float_as_uint(static_cast<float>(x));
  to.bits = isnan(x) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
template <typename Real, typename T>
__device__ void Convert(Real x, T& to) {
  to = static_cast<T>(x);
}

template <typename T, typename Real>
__device__ T Narrow(Real x) {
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
__device__ bool IsAligned(const void* address) {
  return reinterpret_cast<unsigned long long>(address) % alignof(T) == 0;
}

// As a stride between lanes: they are one aligned Pack.
inline constexpr Int64 kPacked = -1;

template <typename T, int kWidth, Int64 kStride, typename Index>
__device__ Pack<T, kWidth> Load(const void* data, Index offset) {
  const T* first = static_cast<const T*>(data) + offset;
  if constexpr (kStride == kPacked) {
    return *reinterpret_cast<const Pack<T, kWidth>*>(first);
  } else {
    Pack<T, kWidth> pack;
    for (int lane = 0; lane < kWidth; ++lane) pack.lanes[lane] = first[lane * kStride];
    return pack;
  }
}

template <typename T, int kWidth, Int64 kStride, typename Index>
__device__ void Store(void* data, Index offset, const Pack<T, kWidth>& pack) {
  T* first = static_cast<T*>(data) + offset;
  if constexpr (kStride == kPacked) {
    *reinterpret_cast<Pack<T, kWidth>*>(first) = pack;
  } else {
    for (int lane = 0; lane < kWidth; ++lane) first[lane * kStride] = pack.lanes[lane];
  }
}

}  // namespace lockstep::cuda
