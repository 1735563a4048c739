#include <algorithm>
#include <numeric>

#include "kernels/base/rounding.h"
#include "kernels/gpu/plan/binding.h"
#include "kernels/gpu/plan/kernels.h"
#include "kernels/layouts.h"

namespace lockstep::gpu {

void ChooseLayouts(const kernel::Gather& /*op*/, KernelSpec& spec) { PackRows(spec.inputs[0]); }

void ChooseLayouts(const kernel::ScatterAdd& /*op*/, KernelSpec& spec) { PackRows(spec.inputs[0]); }

void Plan(const kernel::Gather& /*op*/, Chain& chain) {
  if (chain.ZeroOutputsIfEmpty({0})) return;
  const Operand table = chain.Input(0);
  const Operand indices = chain.Input(1);
  const Operand rows = chain.Output(0);
  const int64_t element = SizeOf(table.desc.dtype);
  const int64_t row_bytes = table.desc.shape[1] * element;
  const int64_t pitch_bytes = table.desc.strides[0] * element;
  const int64_t alignment = std::clamp<int64_t>(chain.spec().alignment, element, 16);
  const int64_t word = std::gcd(alignment, std::gcd(row_bytes, pitch_bytes));
  const RowTeams teams = TeamsFor(rows.desc.shape[0], row_bytes / word);
  chain.Launch(GridFor(teams), [=](const Call& call) {
    return GatherArgs{
        teams,          static_cast<int>(word),   table.desc.shape[0], pitch_bytes / word,
        call.At(table), IndicesOf(call, indices), call.At(rows)};
  });
}

void Plan(const kernel::ScatterAdd& /*op*/, Chain& chain) {
  const Operand rows = chain.Input(0);
  const Operand indices = chain.Input(1);
  const Operand table = chain.Output(0);
  if (chain.ZeroOutputsIfEmpty({0}) || table.desc.elements() == 0) return;
  const int count = SmallSize(rows.desc.shape[0]);
  const int table_rows = SmallSize(table.desc.shape[0]);
  const int64_t columns = table.desc.shape[1];
  const Operand sorted = chain.Workspace(count * static_cast<int64_t>(sizeof(Occurrence)));

  Grid sorters = GridFor(count);
  sorters.shared_bytes = kSortChunk * sizeof(int);
  chain.Launch(sorters, [=](const Call& call) {
    return SortChunksArgs{count, table_rows, IndicesOf(call, indices), call.At<Occurrence>(sorted)};
  });
  const int64_t warps = table_rows * DivideUp(columns, kScatterColumns);
  chain.Launch(GridFor(warps * kWarpThreads), [=](const Call& call) {
    return ScatterAddArgs{count,
                          table_rows,
                          columns,
                          call.At<Occurrence>(sorted),
                          RowsOf(call, rows),
                          RowsOf(call, table)};
  });
}

}  // namespace lockstep::gpu
