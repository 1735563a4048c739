#pragma once

#include "kernels/gpu/source/pixels.h"
#include "kernels/mps/source/arguments.h"

namespace lockstep::gpu {

// Padding counts, so every sum has the same divisor.
GPU_INLINE float AverageOver(GPU_THREAD const PoolGeometry& pool,
                             GPU_THREAD const Strided4d& images, Pixel at, Region region) {
  float sum = 0;
  for (at.row = region.top; at.row < region.bottom; ++at.row) {
    for (at.column = region.left; at.column < region.right; ++at.column)
      sum += LoadOne(images.floats, OffsetOf(images, at));
  }
  return sum / (static_cast<float>(pool.size[0]) * static_cast<float>(pool.size[1]));
}

GPU_INLINE void RunAveragePool(GPU_THREAD const AveragePoolArgs& args, Thread self) {
  if (NumberOf(self) >= args.pool.threads) return;
  const Pixel pixel = OwnPixel(self, args.pool, args.pool.pooled);
  StoreOne(args.y.floats, OffsetOf(args.y, pixel),
           AverageOver(args.pool, args.x, pixel, WindowOf(args.pool, pixel)));
}

GPU_INLINE void RunAveragePoolGrad(GPU_THREAD const AveragePoolGradArgs& args, Thread self) {
  if (NumberOf(self) >= args.pool.threads) return;
  const Pixel pixel = OwnPixel(self, args.pool, args.pool.image);
  StoreOne(args.dx.floats, OffsetOf(args.dx, pixel),
           AverageOver(args.pool, args.dy, pixel, WindowsOver(args.pool, pixel)));
}

}  // namespace lockstep::gpu
