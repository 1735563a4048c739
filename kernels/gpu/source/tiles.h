#pragma once

#include "kernels/gpu/source/operands.h"

// Products of 64×64 tiles. Each of a block's 16×16 threads holds 4×4 elements in registers, so two
// loads from shared memory feed sixteen multiplications.
namespace lockstep::gpu {

GPU_CONSTANT int kTileSide = kTile / 4;  // In threads.
static_assert(kTileSide * kTileSide == kBlockThreads, "a block covers a tile");

// This thread's part of a tile, from its OwnRow and OwnColumn on.
struct Patch {
  float at[4][4] = {};
};

GPU_INLINE int OwnRow(Thread self) { return static_cast<int>(self.index) / kTileSide * 4; }
GPU_INLINE int OwnColumn(Thread self) { return static_cast<int>(self.index) % kTileSide * 4; }

// Across the threads that share this thread's rows.
template <typename Op>
GPU_INLINE float FoldRow(Thread self, float value, Op op) {
  return FoldAcross(self, value, 1, kTileSide, op);
}

// One head's matrix. It reads as zeros outside its bounds.
struct HeadMatrix {
  GPU_INLINE float Get(int row, int column) const {
    return row < rows && column < columns ? LoadOne(floats, OffsetOf(row, column)) : 0;
  }
  GPU_INLINE void Store(Thread self, int first_row, int first_column,
                        GPU_THREAD const Patch& patch) const {
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; ++j) {
        const int row = first_row + OwnRow(self) + i;
        const int column = first_column + OwnColumn(self) + j;
        if (row < rows && column < columns) StoreOne(floats, OffsetOf(row, column), patch.at[i][j]);
      }
    }
  }
  GPU_INLINE Int64 OffsetOf(int row, int column) const {
    return start + row * row_stride + column * column_stride;
  }

  Floats floats;
  Int64 start, row_stride, column_stride;
  int rows, columns;
};

// All three lie depth by depth, kPitch apart.
GPU_INLINE GPU_SHARED float* LeftSlice(Thread self) { return SharedMemory<float>(self); }
GPU_INLINE GPU_SHARED float* RightSlice(Thread self) { return LeftSlice(self) + kSlice * kPitch; }
GPU_INLINE GPU_SHARED float* LeftTile(Thread self) { return RightSlice(self) + kSlice * kPitch; }

GPU_INLINE GPU_SHARED Four* FourAt(GPU_SHARED float* first) {
  return reinterpret_cast<GPU_SHARED Four*>(first);
}

// Waits for the factors that the block has just stored, and leaves them free to be overwritten.
GPU_INLINE void AddSliceProduct(Thread self, GPU_SHARED float* left, GPU_SHARED float* right,
                                GPU_THREAD Patch& sum) {
  Barrier();
  for (int depth = 0; depth < kSlice; ++depth) {
    const Four a = *FourAt(left + depth * kPitch + OwnRow(self));
    const Four b = *FourAt(right + depth * kPitch + OwnColumn(self));
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; ++j) sum.at[i][j] += a.lanes[i] * b.lanes[j];
    }
  }
  Barrier();
}

// A tile of a · bᵀ.
GPU_INLINE Patch DotRows(Thread self, HeadMatrix a, int a_row, HeadMatrix b, int b_row) {
  Patch sum;
  for (int first = 0; first < a.columns; first += kSlice) {
    for (int i = self.index; i < kTile * kSlice; i += kBlockThreads) {
      const int row = i / kSlice;
      const int depth = i % kSlice;
      LeftSlice(self)[depth * kPitch + row] = a.Get(a_row + row, first + depth);
      RightSlice(self)[depth * kPitch + row] = b.Get(b_row + row, first + depth);
    }
    AddSliceProduct(self, LeftSlice(self), RightSlice(self), sum);
  }
  return sum;
}

// Adds weights · (a tile of b) to `sum`.
GPU_INLINE void AddWeightedRows(Thread self, GPU_THREAD const Patch& weights, HeadMatrix b,
                                int b_row, int b_column, GPU_THREAD Patch& sum) {
  for (int j = 0; j < 4; ++j) {
    const Four column = {{weights.at[0][j], weights.at[1][j], weights.at[2][j], weights.at[3][j]}};
    *FourAt(LeftTile(self) + (OwnColumn(self) + j) * kPitch + OwnRow(self)) = column;
  }
  for (int first = 0; first < kTile && b_row + first < b.rows; first += kSlice) {
    for (int i = self.index; i < kTile * kSlice; i += kBlockThreads) {
      const int depth = i / kTile;
      const int column = i % kTile;
      RightSlice(self)[depth * kPitch + column] = b.Get(b_row + first + depth, b_column + column);
    }
    AddSliceProduct(self, LeftTile(self) + first * kPitch, RightSlice(self), sum);
  }
}

}  // namespace lockstep::gpu
