#pragma once

#include "kernels/cuda/source/operands.cuh"

namespace lockstep::cuda {

template <typename Word>
__device__ void GatherRow(const GatherArgs& args, const Team& team) {
  const int64_t index = IndexAt(args.indices, team.row);
  const bool exists = index >= 0 && index < args.table_rows;
  const Word* from = static_cast<const Word*>(args.table) + (exists ? index * args.table_pitch : 0);
  Word* to = static_cast<Word*>(args.rows) + team.row * team.columns;
  for (int64_t column = team.lane; column < team.columns; column += team.threads) {
    Word word = {};
    if (exists) word = from[column];
    to[column] = word;
  }
}

extern "C" __global__ void __launch_bounds__(kBlockThreads) Gather(const GatherArgs args) {
  const Team team(args.teams);
  if (!team.has_row) return;
  if (args.word_bytes == 16) return GatherRow<Pack<uint32_t, 4>>(args, team);
  if (args.word_bytes == 8) return GatherRow<uint64_t>(args, team);
  if (args.word_bytes == 4) return GatherRow<uint32_t>(args, team);
  if (args.word_bytes == 2) return GatherRow<uint16_t>(args, team);
  GatherRow<uint8_t>(args, team);
}

// Scatter-add needs no atomics: once the indices are sorted, each row of the table can find its own
// terms and add them in order. Here a thread counts the entries of its chunk that come before its
// own.
extern "C" __global__ void __launch_bounds__(kBlockThreads) SortChunks(const SortChunksArgs args) {
  constexpr int kChunk = SortChunksArgs::kChunk;
  const auto position = static_cast<int>(ThreadNumber());
  const int first = position / kChunk * kChunk;
  const int size = args.count - first < kChunk ? args.count - first : kChunk;
  int* chunk = SharedMemory<int>();
  for (int i = threadIdx.x; i < size; i += kBlockThreads) {
    const int64_t index = IndexAt(args.indices, first + i);
    chunk[i] = index >= 0 && index < args.limit ? static_cast<int>(index) : args.limit;
  }
  __syncthreads();
  if (position >= args.count) return;
  const int own = position - first;
  const int index = chunk[own];
  int rank = 0;
  for (int i = 0; i < size; ++i) rank += chunk[i] < index || (chunk[i] == index && i < own) ? 1 : 0;
  args.sorted[first + rank] = {index, position};
}

// The first place in [begin, end) whose index is at least `index`.
__device__ inline int LowerBound(const Occurrence* sorted, int begin, int end, int64_t index) {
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

extern "C" __global__ void __launch_bounds__(kBlockThreads) ScatterAdd(const ScatterAddArgs args) {
  constexpr int kChunk = SortChunksArgs::kChunk;
  const int64_t warp = ThreadNumber() / kWarpThreads;
  const int lane = threadIdx.x % kWarpThreads;
  const int64_t tiles = (args.columns + ScatterAddArgs::kColumns - 1) / ScatterAddArgs::kColumns;
  const int64_t row = warp / tiles;
  const int64_t column = warp % tiles * ScatterAddArgs::kColumns + 4 * lane;
  if (row >= args.table_rows) return;

  Four total = {};
  for (int64_t base = 0; base < args.count; base += kWarpThreads * kChunk) {
    // Each lane searches one chunk. Then the whole warp adds up what each has found.
    const int64_t start = base + lane * kChunk;
    const auto limit = static_cast<int>(start + kChunk < args.count ? start + kChunk : args.count);
    const int begin =
        LowerBound(args.sorted, start < limit ? static_cast<int>(start) : limit, limit, row);
    const int end = LowerBound(args.sorted, begin, limit, row + 1);
    for (unsigned found = __ballot_sync(kWholeWarp, begin < end); found != 0; found &= found - 1) {
      const int finder = __ffs(static_cast<int>(found)) - 1;
      const int from = __shfl_sync(kWholeWarp, begin, finder);
      const int to = __shfl_sync(kWholeWarp, end, finder);
      for (int i = from; i < to && column < args.columns; ++i) {
        const Four term = LoadFour(args.rows, args.sorted[i].position, column, args.columns);
        for (int k = 0; k < 4; ++k) total.lanes[k] += term.lanes[k];
      }
    }
  }
  if (column < args.columns) StoreFour(args.table, row, column, args.columns, total);
}

}  // namespace lockstep::cuda
