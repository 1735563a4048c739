#pragma once

#include "kernels/gpu/source/block.h"
#include "kernels/gpu/source/elements.h"

namespace lockstep::gpu {

template <typename T>
GPU_INLINE GPU_SHARED T* SharedMemory(Thread self) {
  return reinterpret_cast<GPU_SHARED T*>(self.shared);
}

struct Summing {
  template <typename T>
  GPU_INLINE T operator()(T a, T b) const {
    return a + b;
  }
};

// Both keep NaN.
struct Maximizing {
  template <typename T>
  GPU_INLINE T operator()(T a, T b) const {
    return a > b || IsNan(a) ? a : b;
  }
};

struct Minimizing {
  template <typename T>
  GPU_INLINE T operator()(T a, T b) const {
    return a < b || IsNan(a) ? a : b;
  }
};

// Folds the values of `count` threads that are `stride` apart, both powers of two, and gives each
// of them the result. The order is fixed, so the bits are too. The whole block must call it.
template <typename T, typename Op>
GPU_INLINE T FoldAcross(Thread self, T value, unsigned stride, unsigned count, Op op) {
  const unsigned span = stride * count;
  for (unsigned offset = stride; offset < span && offset < kWarpThreads; offset *= 2) {
    value = op(value, ShuffleXor(value, offset));
  }
  const unsigned step = stride < kWarpThreads ? unsigned{kWarpThreads} : stride;
  if (span <= step) return value;

  GPU_SHARED T* slots = SharedMemory<T>(self);
  slots[self.index] = value;
  Barrier();
  const unsigned first = self.index / span * span + self.index % step;
  value = slots[first];
  for (unsigned offset = step; offset < span; offset += step) {
    const T other = slots[first + offset];
    value = op(value, other);
  }
  Barrier();
  return value;
}

}  // namespace lockstep::gpu
