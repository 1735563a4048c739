#pragma once

#include "kernels/gpu/source/operands.h"

// What the kernels that pool have in common.
namespace lockstep::gpu {

struct Pixel {
  Int64 sample, channel;
  int row, column;
};

// Removes the last digit of a number, in that base.
GPU_INLINE Int64 TakeDigit(GPU_THREAD Int64& number, Int64 base) {
  const Int64 rest = number / base;
  const Int64 digit = number - rest * base;
  number = rest;
  return digit;
}

// This thread's, in images of that height and width.
GPU_INLINE Pixel OwnPixel(Thread self, GPU_THREAD const PoolGeometry& pool,
                          GPU_THREAD const int* size) {
  Int64 rest = NumberOf(self);
  Pixel pixel = {};
  if (pool.channels_last) pixel.channel = TakeDigit(rest, pool.channels);
  pixel.column = static_cast<int>(TakeDigit(rest, size[1]));
  pixel.row = static_cast<int>(TakeDigit(rest, size[0]));
  if (!pool.channels_last) pixel.channel = TakeDigit(rest, pool.channels);
  pixel.sample = rest;
  return pixel;
}

GPU_INLINE Int64 OffsetOf(GPU_THREAD const Strided4d& images, Pixel pixel) {
  return pixel.sample * images.strides[0] + pixel.channel * images.strides[1] +
         pixel.row * images.strides[2] + pixel.column * images.strides[3];
}

// The bottom and the right are past its end.
struct Region {
  int top, left, bottom, right;
};

// The pixels of the image that are behind one of the result.
GPU_INLINE Region WindowOf(GPU_THREAD const PoolGeometry& pool, Pixel pooled) {
  const int top = pooled.row * pool.stride[0] - pool.padding[0];
  const int left = pooled.column * pool.stride[1] - pool.padding[1];
  return {max(top, 0), max(left, 0), min(top + pool.size[0], pool.image[0]),
          min(left + pool.size[1], pool.image[1])};
}

// The pixels of the result that one of the image is behind.
GPU_INLINE Region WindowsOver(GPU_THREAD const PoolGeometry& pool, Pixel pixel) {
  const int row = pixel.row + pool.padding[0];
  const int column = pixel.column + pool.padding[1];
  return {max(row - pool.size[0] + pool.stride[0], 0) / pool.stride[0],
          max(column - pool.size[1] + pool.stride[1], 0) / pool.stride[1],
          min(row / pool.stride[0] + 1, pool.pooled[0]),
          min(column / pool.stride[1] + 1, pool.pooled[1])};
}

}  // namespace lockstep::gpu
