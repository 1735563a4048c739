#pragma once

#include "kernels/cuda/source/block.h"
#include "kernels/cuda/source/elements.cuh"

namespace lockstep::cuda {

inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;

extern __shared__ Pack<float, 4> shared_memory[];

template <typename T>
__device__ T* SharedMemory() {
  return reinterpret_cast<T*>(shared_memory);
}

struct Summing {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

// It keeps NaN.
struct Maximizing {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a > b || isnan(a) ? a : b;
  }
};

// Folds the values of `count` threads that are `stride` apart, both powers of two, and gives each
// of them the result. The order is fixed, so the bits are too. The whole block must call it.
template <typename T, typename Op>
__device__ T FoldAcross(T value, unsigned stride, unsigned count, Op op) {
  const unsigned span = stride * count;
  for (unsigned offset = stride; offset < span && offset < kWarpThreads; offset *= 2) {
    value = op(value, __shfl_xor_sync(kWholeWarp, value, offset));
  }
  const unsigned step = stride < kWarpThreads ? kWarpThreads : stride;
  if (span <= step) return value;

  T* slots = SharedMemory<T>();
  slots[threadIdx.x] = value;
  __syncthreads();
  const unsigned first = threadIdx.x / span * span + threadIdx.x % step;
  value = slots[first];
  for (unsigned offset = step; offset < span; offset += step)
    value = op(value, slots[first + offset]);
  __syncthreads();
  return value;
}

}  // namespace lockstep::cuda
