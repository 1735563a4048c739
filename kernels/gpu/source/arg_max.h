#pragma once

#include "kernels/gpu/source/operands.h"

namespace lockstep::gpu {

// For a float in the top bits of a word, where `infinity` has that type's infinity.
GPU_INLINE Int64 RankOfFloat(UInt64 bits, UInt64 infinity) {
  const UInt64 size = bits << 1 >> 1;
  if (size > infinity) return static_cast<Int64>(infinity) + 1;
  return size == bits ? static_cast<Int64>(size) : -static_cast<Int64>(size);
}

// An integer that is in the order of the elements, with every NaN equal and the largest.
GPU_INLINE Int64 RankOf(ElementType type, GPU_DEVICE Byte* data, Int64 offset) {
  const UInt64 infinity = UInt64{0x7F8} << 52;
  switch (type) {
    case ElementType::kByte:
      return data[offset];
    case ElementType::kI32:
      return ArrayAt<int>(data)[offset];
    case ElementType::kI64:
      return ArrayAt<Int64>(data)[offset];
    case ElementType::kBf16:
      return RankOfFloat(UInt64{ArrayAt<unsigned short>(data)[offset]} << 48, infinity);
    case ElementType::kF32:
      return RankOfFloat(UInt64{ArrayAt<unsigned>(data)[offset]} << 32, infinity);
    case ElementType::kF64:
      break;
  }
  return RankOfFloat(ArrayAt<UInt64>(data)[offset], UInt64{0x7FF} << 52);
}

GPU_INLINE void RunArgMax(GPU_THREAD const ArgMaxArgs& args, Thread self) {
  const Team team(self, args.teams);
  const Offsets row = OffsetsAt(args.rows, args.rows.count, team.has_row ? team.row : 0);
  Int64 best = kLowestInt64;
  Int64 position = team.columns;
  for (Int64 column = team.lane; column < team.columns; column += team.threads) {
    const Int64 rank =
        RankOf(static_cast<ElementType>(args.type), args.x, row.first + column * args.stride);
    if (position == team.columns || rank > best) {
      best = rank;
      position = column;
    }
  }
  const bool wins = best == team.Fold(best, Maximizing());
  const Int64 first = team.Fold(wins ? position : team.columns, Minimizing());
  if (team.leads()) args.result[row.second] = first;
}

}  // namespace lockstep::gpu
