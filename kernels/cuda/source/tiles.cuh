#pragma once

#include "kernels/cuda/source/operands.cuh"

// Products of 64×64 tiles. Each of a block's 16×16 threads holds 4×4 elements in registers, so two
// loads from shared memory feed sixteen multiplications.
namespace lockstep::cuda {

inline constexpr int kTile = AttentionGeometry::kTile;
inline constexpr int kSlice = AttentionGeometry::kSlice;
inline constexpr int kPitch = AttentionGeometry::kPitch;
inline constexpr int kTileSide = kTile / 4;  // In threads.
static_assert(kTileSide * kTileSide == kBlockThreads);

// This thread's part of a tile, from its OwnRow and OwnColumn on.
struct Patch {
  float at[4][4] = {};
};

__device__ inline int OwnRow() { return static_cast<int>(threadIdx.x) / kTileSide * 4; }
__device__ inline int OwnColumn() { return static_cast<int>(threadIdx.x) % kTileSide * 4; }

// Across the threads that share this thread's rows.
template <typename Op>
__device__ float FoldRow(float value, Op op) {
  return FoldAcross(value, 1, kTileSide, op);
}

// One head's matrix. It reads as zeros outside its bounds.
struct HeadMatrix {
  __device__ float Get(int row, int column) const {
    return row < rows && column < columns ? LoadOne(floats, OffsetOf(row, column)) : 0;
  }
  __device__ void Store(int first_row, int first_column, const Patch& patch) const {
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; ++j) {
        const int row = first_row + OwnRow() + i;
        const int column = first_column + OwnColumn() + j;
        if (row < rows && column < columns) StoreOne(floats, OffsetOf(row, column), patch.at[i][j]);
      }
    }
  }
  __device__ int64_t OffsetOf(int row, int column) const {
    return start + row * row_stride + column * column_stride;
  }

  Floats floats;
  int64_t start, row_stride, column_stride;
  int rows, columns;
};

// All three lie depth by depth, kPitch apart.
__device__ inline float* LeftSlice() { return SharedMemory<float>(); }
__device__ inline float* RightSlice() { return LeftSlice() + kSlice * kPitch; }
__device__ inline float* LeftTile() { return RightSlice() + kSlice * kPitch; }

// Waits for the factors that the block has just stored, and leaves them free to be overwritten.
__device__ inline void AddSliceProduct(const float* left, const float* right, Patch& sum) {
  __syncthreads();
  for (int depth = 0; depth < kSlice; ++depth) {
    const Four a = Load<float, 4, kPacked>(left, depth * kPitch + OwnRow());
    const Four b = Load<float, 4, kPacked>(right, depth * kPitch + OwnColumn());
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; ++j) sum.at[i][j] += a.lanes[i] * b.lanes[j];
    }
  }
  __syncthreads();
}

// A tile of a · bᵀ.
__device__ inline Patch DotRows(const HeadMatrix& a, int a_row, const HeadMatrix& b, int b_row) {
  Patch sum;
  for (int first = 0; first < a.columns; first += kSlice) {
    for (int i = threadIdx.x; i < kTile * kSlice; i += kBlockThreads) {
      const int row = i / kSlice;
      const int depth = i % kSlice;
      LeftSlice()[depth * kPitch + row] = a.Get(a_row + row, first + depth);
      RightSlice()[depth * kPitch + row] = b.Get(b_row + row, first + depth);
    }
    AddSliceProduct(LeftSlice(), RightSlice(), sum);
  }
  return sum;
}

// Adds weights · (a tile of b) to `sum`.
__device__ inline void AddWeightedRows(const Patch& weights, const HeadMatrix& b, int b_row,
                                       int b_column, Patch& sum) {
  for (int j = 0; j < 4; ++j) {
    const Four column = {{weights.at[0][j], weights.at[1][j], weights.at[2][j], weights.at[3][j]}};
    Store<float, 4, kPacked>(LeftTile(), (OwnColumn() + j) * kPitch + OwnRow(), column);
  }
  for (int first = 0; first < kTile && b_row + first < b.rows; first += kSlice) {
    for (int i = threadIdx.x; i < kTile * kSlice; i += kBlockThreads) {
      const int depth = i / kTile;
      const int column = i % kTile;
      RightSlice()[depth * kPitch + column] = b.Get(b_row + first + depth, b_column + column);
    }
    AddSliceProduct(LeftTile() + first * kPitch, RightSlice(), sum);
  }
}

}  // namespace lockstep::cuda
