#pragma once

#include <cstdint>

#include "kernels/cuda/source/block.h"

// What each of our kernels takes, and under which name. Sizes and strides are in elements.
namespace lockstep::cuda {

// Stored as f32 or bf16. Every thread takes the same branch, and memory is what these kernels wait
// for, so one kernel serves every mix of types.
struct Floats {
  void* data = nullptr;
  bool is_bf16 = false;
};

// A matrix whose rows are gapless.
struct Rows {
  Floats floats;
  int64_t pitch = 0;
};

struct Strided4d {
  Floats floats;
  int64_t strides[4] = {};
};

struct Indices {
  const void* data = nullptr;
  int64_t stride = 0;
  bool is_i64 = false;
};

// A team of neighbouring threads takes each row. Its size is a power of two, up to a block.
struct RowTeams {
  int64_t rows = 0;
  int64_t columns = 0;
  unsigned threads = 1;
};

// Loops, outermost first, that give an offset in each of two operands.
struct LoopNest {
  static constexpr int kMostLoops = 12;

  int count = 0;
  int64_t sizes[kMostLoops] = {};
  int64_t strides[kMostLoops][2] = {};
};

struct LayerNormArgs {
  static constexpr const char* kKernel = "LayerNorm";
  RowTeams teams;
  Rows x, weight, bias, y;
  float* mean;
  float* variance;
  float epsilon;
};

struct LayerNormGradArgs {
  static constexpr const char* kKernel = "LayerNormGrad";
  RowTeams teams;
  Rows dy, x, weight, dx;
  const float* mean;
  const float* variance;
  float* scale;  // 1/σ of each row, for the sums that give the weight's gradient.
  float epsilon;
};

struct SoftmaxArgs {
  static constexpr const char* kKernel = "Softmax";
  RowTeams teams;
  Rows x, y;
};

struct CrossEntropyArgs {
  static constexpr const char* kKernel = "CrossEntropy";
  RowTeams teams;
  Rows logits;
  Indices targets;
  float* loss;
  float* log_sum;
};

struct CrossEntropyGradArgs {
  static constexpr const char* kKernel = "CrossEntropyGrad";
  RowTeams teams;
  Rows logits, dlogits;
  Indices targets;
  const float* dloss;
  const float* log_sum;
};

enum class ElementType : uint8_t { kByte, kI32, kI64, kBf16, kF32, kF64 };

struct ArgMaxArgs {
  static constexpr const char* kKernel = "ArgMax";
  RowTeams teams;
  LoopNest rows;  // Of x and of the result.
  int64_t stride;
  ElementType type;
  const void* x;
  int64_t* result;
};

struct RandomArgs {
  static constexpr const char* kKernel = "Random";
  static constexpr int kWidth = 4;  // Elements of the innermost loop for each thread.
  int64_t threads;
  LoopNest loops;  // Of the whole tensor and of y.
  int64_t offset, row_stride;
  uint32_t stream;
  const int64_t* key;
  float* y;
};

// It moves words of 1 to 16 bytes, and counts in those.
struct GatherArgs {
  static constexpr const char* kKernel = "Gather";
  RowTeams teams;
  int word_bytes;
  int64_t table_rows, table_pitch;
  const void* table;
  Indices indices;
  void* rows;
};

// A position in a list of indices, and the index there.
struct Occurrence {
  int index;
  int position;
};

// Sorts each chunk of the indices, stably. Those out of range sort last.
struct SortChunksArgs {
  static constexpr const char* kKernel = "SortChunks";
  static constexpr int kChunk = 1024;
  int count, limit;
  Indices indices;
  Occurrence* sorted;
};

// A warp sums kColumns columns of one row of the table.
struct ScatterAddArgs {
  static constexpr const char* kKernel = "ScatterAdd";
  static constexpr int kColumns = 4 * kWarpThreads;
  int count;
  int64_t table_rows, columns;
  const Occurrence* sorted;
  Rows rows, table;
};

struct PoolGeometry {
  int64_t threads;  // One for each element of the result.
  int64_t channels;
  bool channels_last;  // Whether neighbouring threads take neighbouring channels.
  int image[2], pooled[2], size[2], stride[2], padding[2];
};

struct MaxPoolArgs {
  static constexpr const char* kKernel = "MaxPool";
  PoolGeometry pool;
  Strided4d x, y;
};

struct MaxPoolGradArgs {
  static constexpr const char* kKernel = "MaxPoolGrad";
  PoolGeometry pool;
  Strided4d dy, x, dx;
};

// A block takes a tile of rows of one head, and a tile of their columns.
struct AttentionGeometry {
  static constexpr int kTile = 64;
  static constexpr int kSlice = 16;  // How much of a product's depth is in shared memory at once.
  static constexpr int kPitch = kTile + 4;
  static constexpr unsigned kSharedBytes = (kTile + 2 * kSlice) * kPitch * sizeof(float);

  int heads, queries, keys, depth;
  int row_tiles;
  float scale;
  bool causal;
  const int* segments = nullptr;  // Row-major, by sample and position.
};

struct AttentionArgs {
  static constexpr const char* kKernel = "Attention";
  AttentionGeometry shape;
  Strided4d q, k, v, y;
  float* log_sum;
};

struct AttentionGradInputs {
  AttentionGeometry shape;
  Strided4d dy, q, k, v;
  const float* log_sum;
  const float* dy_dot_y;  // For each query.
};

struct AttentionQueryGradArgs {
  static constexpr const char* kKernel = "AttentionQueryGrad";
  AttentionGradInputs in;
  Strided4d dq;
};

struct AttentionKeyGradArgs {
  static constexpr const char* kKernel = "AttentionKeyGrad";
  AttentionGradInputs in;
  Strided4d dk, dv;
};

}  // namespace lockstep::cuda
