#pragma once

#include "kernels/cuda/source/operands.cuh"

// cuDNN's maximum starts from the lowest finite float, so it loses minus infinity, and its gradient
// needs the forward result. It does only averages.
namespace lockstep::cuda {

struct Pixel {
  int64_t sample, channel;
  int row, column;
};

// This thread's, in images of that height and width.
__device__ inline Pixel OwnPixel(const PoolGeometry& pool, const int (&size)[2]) {
  int64_t rest = ThreadNumber();
  const auto take = [&rest](int64_t count) {
    const int64_t quotient = rest / count;
    const int64_t index = rest - quotient * count;
    rest = quotient;
    return index;
  };
  Pixel pixel = {};
  if (pool.channels_last) pixel.channel = take(pool.channels);
  pixel.column = static_cast<int>(take(size[1]));
  pixel.row = static_cast<int>(take(size[0]));
  if (!pool.channels_last) pixel.channel = take(pool.channels);
  pixel.sample = rest;
  return pixel;
}

__device__ inline int64_t OffsetOf(const Strided4d& images, const Pixel& pixel) {
  return pixel.sample * images.strides[0] + pixel.channel * images.strides[1] +
         pixel.row * images.strides[2] + pixel.column * images.strides[3];
}

struct Winner {
  float value;
  int row, column;
};

// The first maximum of the window behind a pixel of the result. NaN is the largest.
__device__ inline Winner FindWinner(const PoolGeometry& pool, const Strided4d& x,
                                    const Pixel& pooled) {
  const int top = pooled.row * pool.stride[0] - pool.padding[0];
  const int left = pooled.column * pool.stride[1] - pool.padding[1];
  const int bottom = min(top + pool.size[0], pool.image[0]);
  const int right = min(left + pool.size[1], pool.image[1]);
  Winner winner = {-Infinity(), max(top, 0), max(left, 0)};
  Pixel at = pooled;
  for (at.row = max(top, 0); at.row < bottom; ++at.row) {
    for (at.column = max(left, 0); at.column < right; ++at.column) {
      const float value = LoadOne(x.floats, OffsetOf(x, at));
      if (value > winner.value || (isnan(value) && !isnan(winner.value))) {
        winner = {value, at.row, at.column};
      }
    }
  }
  return winner;
}

extern "C" __global__ void __launch_bounds__(kBlockThreads) MaxPool(const MaxPoolArgs args) {
  if (ThreadNumber() >= args.pool.threads) return;
  const Pixel pixel = OwnPixel(args.pool, args.pool.pooled);
  StoreOne(args.y.floats, OffsetOf(args.y, pixel), FindWinner(args.pool, args.x, pixel).value);
}

// Each input pixel gathers from the windows that it won, so overlapping windows need no atomics.
extern "C" __global__ void __launch_bounds__(kBlockThreads)
    MaxPoolGrad(const MaxPoolGradArgs args) {
  const PoolGeometry& pool = args.pool;
  if (ThreadNumber() >= pool.threads) return;
  const Pixel pixel = OwnPixel(pool, pool.image);
  const auto first_window = [&](int position, int axis) {
    return max(position + pool.padding[axis] - pool.size[axis] + pool.stride[axis], 0) /
           pool.stride[axis];
  };
  const auto last_window = [&](int position, int axis) {
    return min((position + pool.padding[axis]) / pool.stride[axis], pool.pooled[axis] - 1);
  };
  float sum = 0;
  Pixel at = pixel;
  for (at.row = first_window(pixel.row, 0); at.row <= last_window(pixel.row, 0); ++at.row) {
    for (at.column = first_window(pixel.column, 1); at.column <= last_window(pixel.column, 1);
         ++at.column) {
      const Winner winner = FindWinner(pool, args.x, at);
      if (winner.row != pixel.row || winner.column != pixel.column) continue;
      sum += LoadOne(args.dy.floats, OffsetOf(args.dy, at));
    }
  }
  StoreOne(args.dx.floats, OffsetOf(args.dx, pixel), sum);
}

}  // namespace lockstep::cuda
