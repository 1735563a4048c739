#pragma once

#include "kernels/gpu/source/pixels.h"

// A library's will not do: cuDNN's maximum starts from the lowest finite float, so it loses minus
// infinity, and its gradient needs the forward result.
namespace lockstep::gpu {

struct Winner {
  float value;
  int row, column;
};

// The first maximum of the window behind a pixel of the result. NaN is the largest.
GPU_INLINE Winner FindWinner(GPU_THREAD const PoolGeometry& pool, GPU_THREAD const Strided4d& x,
                             Pixel pooled) {
  const Region window = WindowOf(pool, pooled);
  Winner winner = {-Infinity(), window.top, window.left};
  Pixel at = pooled;
  for (at.row = window.top; at.row < window.bottom; ++at.row) {
    for (at.column = window.left; at.column < window.right; ++at.column) {
      const float value = LoadOne(x.floats, OffsetOf(x, at));
      if (value > winner.value || (isnan(value) && !isnan(winner.value))) {
        winner = Winner{value, at.row, at.column};
      }
    }
  }
  return winner;
}

GPU_INLINE void RunMaxPool(GPU_THREAD const MaxPoolArgs& args, Thread self) {
  if (NumberOf(self) >= args.pool.threads) return;
  const Pixel pixel = OwnPixel(self, args.pool, args.pool.pooled);
  StoreOne(args.y.floats, OffsetOf(args.y, pixel), FindWinner(args.pool, args.x, pixel).value);
}

// Each input pixel gathers from the windows that it won, so overlapping windows need no atomics.
GPU_INLINE void RunMaxPoolGrad(GPU_THREAD const MaxPoolGradArgs& args, Thread self) {
  GPU_THREAD const PoolGeometry& pool = args.pool;
  if (NumberOf(self) >= pool.threads) return;
  const Pixel pixel = OwnPixel(self, pool, pool.image);
  const Region windows = WindowsOver(pool, pixel);
  float sum = 0;
  Pixel at = pixel;
  for (at.row = windows.top; at.row < windows.bottom; ++at.row) {
    for (at.column = windows.left; at.column < windows.right; ++at.column) {
      const Winner winner = FindWinner(pool, args.x, at);
      if (winner.row != pixel.row || winner.column != pixel.column) continue;
      sum += LoadOne(args.dy.floats, OffsetOf(args.dy, at));
    }
  }
  StoreOne(args.dx.floats, OffsetOf(args.dx, pixel), sum);
}

}  // namespace lockstep::gpu
