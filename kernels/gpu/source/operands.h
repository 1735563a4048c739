#pragma once

#include "kernels/gpu/source/arguments.h"
#include "kernels/gpu/source/fold.h"

// How our kernels read and write their operands.
namespace lockstep::gpu {

using Four = Pack<float, 4>;

GPU_INLINE Int64 NumberOf(Thread self) { return Int64{self.block} * kBlockThreads + self.index; }

GPU_INLINE float LoadOne(Floats from, Int64 offset) {
  if (!from.is_bf16) return ArrayAt<float>(from.data)[offset];
  return Widen(Bf16{ArrayAt<unsigned short>(from.data)[offset]});
}

GPU_INLINE void StoreOne(Floats to, Int64 offset, float value) {
  if (to.is_bf16) {
    ArrayAt<unsigned short>(to.data)[offset] = Narrow<Bf16>(value).bits;
  } else {
    ArrayAt<float>(to.data)[offset] = value;
  }
}

// One load where the address allows. Either way a thread gets the same elements, so no sum depends
// on where a tensor lies.
template <typename T>
GPU_INLINE Four LoadUpToFour(GPU_DEVICE Byte* data, Int64 offset, Int64 count, float fill) {
  Four four;
  if (count >= 4 && IsAligned<Pack<T, 4>>(data + offset * sizeof(T))) {
    const Pack<T, 4> pack = Load<T, 4, kPacked>(data, offset);
    for (int i = 0; i < 4; ++i) four.lanes[i] = Widen(pack.lanes[i]);
  } else {
    for (int i = 0; i < 4; ++i)
      four.lanes[i] = i < count ? Widen(Load<T, 1, 1>(data, offset + i).lanes[0]) : fill;
  }
  return four;
}

template <typename T>
GPU_INLINE void StoreUpToFour(GPU_DEVICE Byte* data, Int64 offset, Int64 count, Four four) {
  Pack<T, 4> pack;
  for (int i = 0; i < 4; ++i) pack.lanes[i] = Narrow<T>(four.lanes[i]);
  if (count >= 4 && IsAligned<Pack<T, 4>>(data + offset * sizeof(T)))
    return Store<T, 4, kPacked>(data, offset, pack);
  for (int i = 0; i < 4; ++i) {
    if (i < count) ArrayAt<T>(data)[offset + i] = pack.lanes[i];
  }
}

// Four elements of a row from `column` on. Those past its `columns` are `fill`.
GPU_INLINE Four LoadFour(Rows rows, Int64 row, Int64 column, Int64 columns, float fill = 0) {
  const Int64 offset = row * rows.pitch + column;
  return rows.floats.is_bf16
             ? LoadUpToFour<Bf16>(rows.floats.data, offset, columns - column, fill)
             : LoadUpToFour<float>(rows.floats.data, offset, columns - column, fill);
}

GPU_INLINE void StoreFour(Rows rows, Int64 row, Int64 column, Int64 columns, Four four) {
  const Int64 offset = row * rows.pitch + column;
  if (rows.floats.is_bf16) {
    StoreUpToFour<Bf16>(rows.floats.data, offset, columns - column, four);
  } else {
    StoreUpToFour<float>(rows.floats.data, offset, columns - column, four);
  }
}

GPU_INLINE Int64 IndexAt(Indices indices, Int64 position) {
  const Int64 offset = position * indices.stride;
  if (indices.is_i64) return ArrayAt<Int64>(indices.data)[offset];
  return ArrayAt<int>(indices.data)[offset];
}

struct Offsets {
  Int64 first = 0;
  Int64 second = 0;
};

// Of iteration `number` of the first `count` loops.
GPU_INLINE Offsets OffsetsAt(GPU_THREAD const LoopNest& loops, int count, Int64 number) {
  Offsets offsets;
  for (int loop = count - 1; loop >= 0; --loop) {
    const Int64 index = loop == 0 ? number : number % loops.sizes[loop];
    if (loop > 0) number /= loops.sizes[loop];
    offsets.first += index * loops.strides[loop][0];
    offsets.second += index * loops.strides[loop][1];
  }
  return offsets;
}

// This thread's part in a row. A team past the last row has no columns, and still takes part in
// folds, as the whole block must.
struct Team {
  GPU_INLINE Team(Thread self, RowTeams teams)
      : self(self),
        threads(teams.threads),
        lane(self.index % threads),
        row(Int64{self.block} * (kBlockThreads / threads) + self.index / threads),
        has_row(row < teams.rows),
        columns(has_row ? teams.columns : 0) {}

  // Where this thread's first group of four columns starts, and how far on the next does.
  GPU_INLINE Int64 first() const { return Int64{4} * lane; }
  GPU_INLINE Int64 step() const { return Int64{4} * threads; }
  GPU_INLINE Four Load(Rows from, Int64 column, float fill = 0) const {
    return LoadFour(from, row, column, columns, fill);
  }
  GPU_INLINE void Store(Rows to, Int64 column, Four four) const {
    StoreFour(to, row, column, columns, four);
  }
  template <typename T, typename Op>
  GPU_INLINE T Fold(T value, Op op) const {
    return FoldAcross(self, value, 1, threads, op);
  }
  GPU_INLINE bool leads() const { return has_row && lane == 0; }

  Thread self;
  unsigned threads;
  unsigned lane;
  Int64 row;
  bool has_row;
  Int64 columns;
};

}  // namespace lockstep::gpu
