#pragma once

#include "kernels/cuda/source/operands.cuh"

namespace lockstep::cuda {

__device__ inline double LoadAsDouble(ElementType type, const void* data, int64_t offset) {
  switch (type) {
    case ElementType::kByte:
      return static_cast<const unsigned char*>(data)[offset];
    case ElementType::kI32:
      return static_cast<const int*>(data)[offset];
    case ElementType::kI64:
      return Widen(static_cast<const Int64*>(data)[offset]);
    case ElementType::kBf16:
      return Widen(static_cast<const Bf16*>(data)[offset]);
    case ElementType::kF32:
      return static_cast<const float*>(data)[offset];
    case ElementType::kF64:
      break;
  }
  return static_cast<const double*>(data)[offset];
}

extern "C" __global__ void __launch_bounds__(kBlockThreads) ArgMax(const ArgMaxArgs args) {
  const Team team(args.teams);
  const Offsets row = OffsetsAt(args.rows, args.rows.count, team.has_row ? team.row : 0);
  double best = -Infinity();
  int64_t position = team.columns;
  for (int64_t column = team.lane; column < team.columns; column += team.threads) {
    const double x = LoadAsDouble(args.type, args.x, row.first + column * args.stride);
    if (position == team.columns || x > best || (isnan(x) && !isnan(best))) {
      best = x;
      position = column;
    }
  }
  const double largest = team.Fold(best, Maximizing());
  const bool wins = best == largest || isnan(best);
  const Int64 first = team.Fold(static_cast<Int64>(wins ? position : team.columns),
                                [](Int64 a, Int64 b) { return a < b ? a : b; });
  if (team.leads()) args.result[row.second] = first;
}

}  // namespace lockstep::cuda
