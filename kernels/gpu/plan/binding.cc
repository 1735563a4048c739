#include "kernels/gpu/plan/binding.h"

#include <algorithm>
#include <bit>

#include "kernels/base/error.h"
#include "kernels/base/loops.h"
#include "kernels/base/rounding.h"
#include "kernels/layouts.h"

namespace lockstep::gpu {

Floats FloatsOf(const Call& call, const Operand& operand) {
  return {call.At(operand), operand.desc.dtype == DType::kBf16};
}

Rows RowsOf(const Call& call, const Operand& operand) {
  return {FloatsOf(call, operand), operand.desc.rank() == 1 ? 0 : operand.desc.strides[0]};
}

Strided4d Strided4dOf(const Call& call, const Operand& operand) {
  const Strides& strides = operand.desc.strides;
  return {FloatsOf(call, operand), {strides[0], strides[1], strides[2], strides[3]}};
}

Indices IndicesOf(const Call& call, const Operand& operand) {
  return {call.At(operand), operand.desc.strides[0], operand.desc.dtype == DType::kI64};
}

// Up to a warp, folds are shuffles alone. Only a long row is worth a block and its barriers.
RowTeams TeamsFor(int64_t rows, int64_t columns) {
  constexpr int64_t kLongRow = 2048;
  constexpr int64_t kLeastColumnsEach = 8;
  if (columns > kLongRow) return {rows, columns, kBlockThreads};
  return {
      rows, columns,
      std::min(kWarpThreads, std::bit_ceil(static_cast<unsigned>(columns / kLeastColumnsEach)))};
}

Grid GridFor(const RowTeams& teams) {
  return {.blocks = DivideUp(teams.rows, kBlockThreads / teams.threads),
          .shared_bytes = kFoldSharedBytes};
}

Grid GridFor(int64_t threads) { return {.blocks = DivideUp(threads, kBlockThreads)}; }

LoopNest LoopsOver(const TensorDesc& first, const TensorDesc& second, const Axes& order) {
  LoopNest nest;
  for (const Loop& loop : NestLoops({first, second}, order)) {
    if (nest.count == kMostLoops) {
      throw BadInput("a GPU cannot walk more than ", nest.count, " axes, as ",
                     ToString(first.shape), " needs");
    }
    nest.sizes[nest.count] = loop.size;
    std::copy(loop.strides.begin(), loop.strides.end(), nest.strides[nest.count++]);
  }
  return nest;
}

int SmallSize(int64_t size) {
  constexpr int64_t kLimit = int64_t{1} << 30;  // Leaves room to step past the end.
  if (size > kLimit) throw BadInput("a GPU cannot take an axis of ", size, ", which is past 2^30");
  return static_cast<int>(size);
}

void PackVectorsAndRows(KernelSpec& spec) {
  for (auto* operands : {&spec.inputs, &spec.outputs}) {
    for (TensorDesc& desc : *operands) {
      if (!IsFloat(desc.dtype)) continue;
      if (desc.rank() == 2) PackRows(desc);
      if (desc.rank() != 1) continue;
      Widen(desc);
      MakeRowMajor(desc);
    }
  }
}

}  // namespace lockstep::gpu
