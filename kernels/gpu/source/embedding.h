#pragma once

#include "kernels/gpu/source/operands.h"

namespace lockstep::gpu {

template <typename Word>
GPU_INLINE void GatherRow(GPU_THREAD const GatherArgs& args, GPU_THREAD const Team& team) {
  const Int64 index = IndexAt(args.indices, team.row);
  const bool exists = index >= 0 && index < args.table_rows;
  GPU_DEVICE const Word* from = ArrayAt<Word>(args.table) + (exists ? index * args.table_pitch : 0);
  GPU_DEVICE Word* to = ArrayAt<Word>(args.rows) + team.row * team.columns;
  for (Int64 column = team.lane; column < team.columns; column += team.threads) {
    Word word = {};
    if (exists) word = from[column];
    to[column] = word;
  }
}

GPU_INLINE void RunGather(GPU_THREAD const GatherArgs& args, Thread self) {
  const Team team(self, args.teams);
  if (!team.has_row) return;
  if (args.word_bytes == 16) return GatherRow<Pack<unsigned, 4>>(args, team);
  if (args.word_bytes == 8) return GatherRow<UInt64>(args, team);
  if (args.word_bytes == 4) return GatherRow<unsigned>(args, team);
  if (args.word_bytes == 2) return GatherRow<unsigned short>(args, team);
  GatherRow<Byte>(args, team);
}

// Scatter-add needs no atomics: once the indices are sorted, each row of the table can find its own
// terms and add them in order. Here a thread counts the entries of its chunk that come before its
// own.
GPU_INLINE void RunSortChunks(GPU_THREAD const SortChunksArgs& args, Thread self) {
  const auto position = static_cast<int>(NumberOf(self));
  const int first = position / kSortChunk * kSortChunk;
  const int size = min(args.count - first, int{kSortChunk});
  GPU_SHARED int* chunk = SharedMemory<int>(self);
  for (int i = self.index; i < size; i += kBlockThreads) {
    const Int64 index = IndexAt(args.indices, first + i);
    chunk[i] = index >= 0 && index < args.limit ? static_cast<int>(index) : args.limit;
  }
  Barrier();
  if (position >= args.count) return;
  const int own = position - first;
  const int index = chunk[own];
  int rank = 0;
  for (int i = 0; i < size; ++i) rank += chunk[i] < index || (chunk[i] == index && i < own) ? 1 : 0;
  args.sorted[first + rank] = Occurrence{index, position};
}

// The first place in [begin, end) whose index is at least `index`.
GPU_INLINE int LowerBound(GPU_DEVICE const Occurrence* sorted, int begin, int end, Int64 index) {
  while (begin < end) {
    const int middle = begin + (end - begin) / 2;
    if (sorted[middle].index < index) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

GPU_INLINE void RunScatterAdd(GPU_THREAD const ScatterAddArgs& args, Thread self) {
  const Int64 warp = NumberOf(self) / kWarpThreads;
  const int lane = self.index % kWarpThreads;
  const Int64 tiles = (args.columns + kScatterColumns - 1) / kScatterColumns;
  const Int64 row = warp / tiles;
  const Int64 column = warp % tiles * kScatterColumns + 4 * lane;
  if (row >= args.table_rows) return;

  Four total = {};
  for (Int64 base = 0; base < args.count; base += kWarpThreads * kSortChunk) {
    // Each lane searches one chunk. Then the whole warp adds up what each has found.
    const Int64 start = base + lane * kSortChunk;
    const auto limit =
        static_cast<int>(start + kSortChunk < args.count ? start + kSortChunk : args.count);
    const int begin =
        LowerBound(args.sorted, start < limit ? static_cast<int>(start) : limit, limit, row);
    const int end = LowerBound(args.sorted, begin, limit, row + 1);
    for (unsigned found = Ballot(begin < end); found != 0; found &= found - 1) {
      const unsigned finder = LowestBit(found);
      const int from = Shuffle(begin, finder);
      const int to = Shuffle(end, finder);
      for (int i = from; i < to && column < args.columns; ++i) {
        const Four term = LoadFour(args.rows, args.sorted[i].position, column, args.columns);
        for (int k = 0; k < 4; ++k) total.lanes[k] += term.lanes[k];
      }
    }
  }
  if (column < args.columns) StoreFour(args.table, row, column, args.columns, total);
}

}  // namespace lockstep::gpu
