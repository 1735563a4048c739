#pragma once

#include "kernels/cuda/source/softmax.cuh"
#include "kernels/cuda/source/tiles.cuh"

// Attention in tiles, in memory linear in the length (Dao et al., 2022), for what cuDNN has no
// fused kernel for: f32, above all. The gradient is two kernels, so that each sum has one owner.
namespace lockstep::cuda {

// What this block computes.
struct AttentionBlock {
  // Causal attention's last queries are the most work, so they start first.
  __device__ AttentionBlock(const AttentionGeometry& shape, bool last_first)
      : shape(shape),
        head(static_cast<int>(blockIdx.x) / shape.row_tiles),
        column(static_cast<int>(blockIdx.y) * kTile) {
    const int tile = static_cast<int>(blockIdx.x) % shape.row_tiles;
    row = (last_first ? shape.row_tiles - 1 - tile : tile) * kTile;
  }

  __device__ HeadMatrix Of(const Strided4d& tensor, int rows) const {
    const int64_t start =
        head / shape.heads * tensor.strides[0] + head % shape.heads * tensor.strides[1];
    return {tensor.floats, start, tensor.strides[2], tensor.strides[3], rows, shape.depth};
  }
  __device__ bool Sees(int query, int key) const {
    if (query >= shape.queries || key >= shape.keys || (shape.causal && key > query)) return false;
    const int64_t first = int64_t{head / shape.heads} * shape.queries;
    return shape.segments == nullptr ||
           shape.segments[first + query] == shape.segments[first + key];
  }
  // For a block of queries.
  __device__ int KeyLimit() const {
    return shape.causal ? min(shape.keys, row + kTile) : shape.keys;
  }
  __device__ int64_t NumberOf(int query) const { return int64_t{head} * shape.queries + query; }

  AttentionGeometry shape;
  int head;  // Among those of all samples.
  int row;
  int column;
};

extern "C" __global__ void __launch_bounds__(kBlockThreads) Attention(const AttentionArgs args) {
  const AttentionGeometry& shape = args.shape;
  const AttentionBlock block(shape, /*last_first=*/true);
  const HeadMatrix q = block.Of(args.q, shape.queries);
  const HeadMatrix k = block.Of(args.k, shape.keys);
  const HeadMatrix v = block.Of(args.v, shape.keys);
  Patch y;
  ExpSum totals[4] = {{kLowestScore, 0}, {kLowestScore, 0}, {kLowestScore, 0}, {kLowestScore, 0}};
  for (int key = 0; key < block.KeyLimit(); key += kTile) {
    Patch weights = DotRows(q, block.row, k, key);
    for (int i = 0; i < 4; ++i) {
      float maximum = totals[i].maximum;
      for (int j = 0; j < 4; ++j) {
        const bool seen = block.Sees(block.row + OwnRow() + i, key + OwnColumn() + j);
        weights.at[i][j] = seen ? weights.at[i][j] * shape.scale : -Infinity();
        maximum = fmax(maximum, weights.at[i][j]);
      }
      maximum = FoldRow(maximum, Maximizing());
      const float shrink = exp(totals[i].maximum - maximum);
      totals[i] = {maximum, totals[i].sum * shrink};
      for (int j = 0; j < 4; ++j) {
        weights.at[i][j] = exp(weights.at[i][j] - maximum);
        totals[i].sum += weights.at[i][j];
        y.at[i][j] *= shrink;
      }
    }
    AddWeightedRows(weights, v, key, block.column, y);
  }
  for (int i = 0; i < 4; ++i) {
    const float sum = FoldRow(totals[i].sum, Summing());
    for (float& value : y.at[i]) value /= sum;
    const int query = block.row + OwnRow() + i;
    if (block.column + OwnColumn() == 0 && query < shape.queries) {
      args.log_sum[block.NumberOf(query)] = totals[i].maximum + log(sum);
    }
  }
  block.Of(args.y, shape.queries).Store(block.row, block.column, y);
}

// Turns q · k into its softmax weight, and dy · v into the gradient of q · k.
__device__ inline void Differentiate(const AttentionGradInputs& in, const AttentionBlock& block,
                                     int query, int key, float& weight, float& slope) {
  if (!block.Sees(query, key)) {
    weight = slope = 0;
    return;
  }
  weight = exp(weight * in.shape.scale - in.log_sum[block.NumberOf(query)]);
  slope = weight * (slope - in.dy_dot_y[block.NumberOf(query)]) * in.shape.scale;
}

extern "C" __global__ void __launch_bounds__(kBlockThreads)
    AttentionQueryGrad(const AttentionQueryGradArgs args) {
  const AttentionGradInputs& in = args.in;
  const AttentionBlock block(in.shape, /*last_first=*/true);
  const HeadMatrix k = block.Of(in.k, in.shape.keys);
  Patch dq;
  for (int key = 0; key < block.KeyLimit(); key += kTile) {
    Patch weights = DotRows(block.Of(in.q, in.shape.queries), block.row, k, key);
    Patch slopes =
        DotRows(block.Of(in.dy, in.shape.queries), block.row, block.Of(in.v, in.shape.keys), key);
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; ++j) {
        Differentiate(in, block, block.row + OwnRow() + i, key + OwnColumn() + j, weights.at[i][j],
                      slopes.at[i][j]);
      }
    }
    AddWeightedRows(slopes, k, key, block.column, dq);
  }
  block.Of(args.dq, in.shape.queries).Store(block.row, block.column, dq);
}

extern "C" __global__ void __launch_bounds__(kBlockThreads)
    AttentionKeyGrad(const AttentionKeyGradArgs args) {
  const AttentionGradInputs& in = args.in;
  const AttentionBlock block(in.shape, /*last_first=*/false);
  const HeadMatrix q = block.Of(in.q, in.shape.queries);
  const HeadMatrix dy = block.Of(in.dy, in.shape.queries);
  Patch dk;
  Patch dv;
  for (int query = in.shape.causal ? block.row : 0; query < in.shape.queries; query += kTile) {
    Patch weights = DotRows(block.Of(in.k, in.shape.keys), block.row, q, query);
    Patch slopes = DotRows(block.Of(in.v, in.shape.keys), block.row, dy, query);
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < 4; ++j) {
        Differentiate(in, block, query + OwnColumn() + j, block.row + OwnRow() + i,
                      weights.at[i][j], slopes.at[i][j]);
      }
    }
    AddWeightedRows(weights, dy, query, block.column, dv);
    AddWeightedRows(slopes, q, query, block.column, dk);
  }
  block.Of(args.dk, in.shape.keys).Store(block.row, block.column, dk);
  block.Of(args.dv, in.shape.keys).Store(block.row, block.column, dv);
}

}  // namespace lockstep::cuda
