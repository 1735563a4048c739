#pragma once

#include "kernels/cuda/source/arguments.h"
#include "kernels/cuda/source/fold.cuh"

// How our kernels read and write their operands.
namespace lockstep::cuda {

using Four = Pack<float, 4>;

__device__ inline int64_t ThreadNumber() {
  return int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
}

__device__ inline float LoadOne(Floats from, int64_t offset) {
  return from.is_bf16 ? Widen(static_cast<const Bf16*>(from.data)[offset])
                      : static_cast<const float*>(from.data)[offset];
}

__device__ inline void StoreOne(Floats to, int64_t offset, float value) {
  if (to.is_bf16) {
    static_cast<Bf16*>(to.data)[offset] = Narrow<Bf16>(value);
  } else {
    static_cast<float*>(to.data)[offset] = value;
  }
}

// One load where the address allows. Either way a thread gets the same elements, so no sum depends
// on where a tensor lies.
template <typename T>
__device__ Four LoadUpToFour(const T* first, int64_t count, float fill) {
  Four four;
  if (count >= 4 && IsAligned<Pack<T, 4>>(first)) {
    const Pack<T, 4> pack = Load<T, 4, kPacked>(first, 0);
    for (int i = 0; i < 4; ++i) four.lanes[i] = Widen(pack.lanes[i]);
  } else {
    for (int i = 0; i < 4; ++i) four.lanes[i] = i < count ? Widen(first[i]) : fill;
  }
  return four;
}

template <typename T>
__device__ void StoreUpToFour(T* first, int64_t count, const Four& four) {
  Pack<T, 4> pack;
  for (int i = 0; i < 4; ++i) pack.lanes[i] = Narrow<T>(four.lanes[i]);
  if (count >= 4 && IsAligned<Pack<T, 4>>(first)) return Store<T, 4, kPacked>(first, 0, pack);
  for (int i = 0; i < 4; ++i) {
    if (i < count) first[i] = pack.lanes[i];
  }
}

// Four elements of a row from `column` on. Those past its `columns` are `fill`.
__device__ inline Four LoadFour(const Rows& rows, int64_t row, int64_t column, int64_t columns,
                                float fill = 0) {
  const int64_t offset = row * rows.pitch + column;
  const void* data = rows.floats.data;
  return rows.floats.is_bf16
             ? LoadUpToFour(static_cast<const Bf16*>(data) + offset, columns - column, fill)
             : LoadUpToFour(static_cast<const float*>(data) + offset, columns - column, fill);
}

__device__ inline void StoreFour(const Rows& rows, int64_t row, int64_t column, int64_t columns,
                                 const Four& four) {
  const int64_t offset = row * rows.pitch + column;
  if (rows.floats.is_bf16) {
    StoreUpToFour(static_cast<Bf16*>(rows.floats.data) + offset, columns - column, four);
  } else {
    StoreUpToFour(static_cast<float*>(rows.floats.data) + offset, columns - column, four);
  }
}

__device__ inline int64_t IndexAt(const Indices& indices, int64_t position) {
  const int64_t offset = position * indices.stride;
  return indices.is_i64 ? static_cast<const int64_t*>(indices.data)[offset]
                        : static_cast<const int*>(indices.data)[offset];
}

struct Offsets {
  int64_t first = 0;
  int64_t second = 0;
};

// Of iteration `number` of the first `count` loops.
__device__ inline Offsets OffsetsAt(const LoopNest& loops, int count, int64_t number) {
  Offsets offsets;
  for (int loop = count - 1; loop >= 0; --loop) {
    const int64_t index = loop == 0 ? number : number % loops.sizes[loop];
    if (loop > 0) number /= loops.sizes[loop];
    offsets.first += index * loops.strides[loop][0];
    offsets.second += index * loops.strides[loop][1];
  }
  return offsets;
}

// This thread's part in a row. A team past the last row has no columns, and still takes part in
// folds, as the whole block must.
struct Team {
  __device__ explicit Team(const RowTeams& teams)
      : threads(teams.threads),
        lane(threadIdx.x % threads),
        row(int64_t{blockIdx.x} * (kBlockThreads / threads) + threadIdx.x / threads),
        has_row(row < teams.rows),
        columns(has_row ? teams.columns : 0) {}

  // Calls visit(column) for each group of four columns that is this thread's.
  template <typename Visitor>
  __device__ void ForEachFour(Visitor visit) const {
    for (int64_t column = 4 * lane; column < columns; column += 4 * threads) visit(column);
  }
  __device__ Four Load(const Rows& from, int64_t column, float fill = 0) const {
    return LoadFour(from, row, column, columns, fill);
  }
  __device__ void Store(const Rows& to, int64_t column, const Four& four) const {
    StoreFour(to, row, column, columns, four);
  }
  template <typename T, typename Op>
  __device__ T Fold(T value, Op op) const {
    return FoldAcross(value, 1, threads, op);
  }
  __device__ bool leads() const { return has_row && lane == 0; }

  unsigned threads;
  unsigned lane;
  int64_t row;
  bool has_row;
  int64_t columns;
};

}  // namespace lockstep::cuda
