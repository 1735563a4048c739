#pragma once

#include "kernels/gpu/source/tiles.h"
#include "kernels/mps/source/arguments.h"

namespace lockstep::gpu {

GPU_INLINE HeadMatrix MatrixOf(GPU_THREAD const MatrixStack& stack, Int64 number) {
  return {stack.floats,        number * stack.step, stack.row_stride,
          stack.column_stride, stack.rows,          stack.columns};
}

// A block takes a tile of one product.
GPU_INLINE void RunDeepProduct(GPU_THREAD const DeepProductArgs& args, Thread self) {
  const unsigned across = (args.y.columns + kTile - 1) / kTile;
  const unsigned down = (args.y.rows + kTile - 1) / kTile;
  const int column = static_cast<int>(self.block % across) * kTile;
  const int row = static_cast<int>(self.block / across % down) * kTile;
  const unsigned number = self.block / across / down;
  const Patch sum =
      DotRows(self, MatrixOf(args.a, number), row, MatrixOf(args.b_transposed, number), column);
  MatrixOf(args.y, number).Store(self, row, column, sum);
}

}  // namespace lockstep::gpu
