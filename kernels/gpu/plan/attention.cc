#include <algorithm>
#include <utility>

#include "kernels/base/rounding.h"
#include "kernels/gpu/plan/binding.h"
#include "kernels/gpu/plan/kernels.h"
#include "kernels/layouts.h"

namespace lockstep::gpu {
namespace {

AttentionGeometry WithSegments(AttentionGeometry shape, Chain& chain, const Call& call) {
  if (HasSegments(chain.spec()))
    shape.segments = call.At<int>(chain.Input(chain.spec().inputs.size() - 1));
  return shape;
}

// For blocks that take the rows of `owner`, which is q or k.
std::pair<AttentionGeometry, Grid> TileHeads(const kernel::Attention& op, const Shape& q,
                                             const Shape& k, const Shape& owner) {
  const int64_t row_tiles = DivideUp(owner[2], kTile);
  return {{SmallSize(q[1]), SmallSize(q[2]), SmallSize(k[2]), SmallSize(q[3]), SmallSize(row_tiles),
           static_cast<float>(op.scale), op.causal},
          {.blocks = q[0] * q[1] * row_tiles,
           .blocks_y = std::max<int64_t>(DivideUp(q[3], kTile), 1),
           .shared_bytes = kTileSharedBytes}};
}

}  // namespace

TensorDesc InterleavedHeads(const TensorDesc& tensor) {
  return {tensor.dtype, tensor.shape, DenseStrides(tensor.shape, {0, 2, 1, 3})};
}

bool HasSegments(const KernelSpec& attention) { return attention.inputs.back().rank() == 2; }

void ChooseLayouts(const kernel::Attention& /*op*/, KernelSpec& spec) {
  if (HasSegments(spec)) MakeRowMajor(spec.inputs.back());
  TensorDesc& log_sum = spec.inputs.size() > 5 ? spec.inputs[5] : spec.outputs[1];
  Widen(log_sum);
  MakeRowMajor(log_sum);
  for (TensorDesc& output : spec.outputs) {
    if (output.rank() == 4) output = InterleavedHeads(output);
  }
}

void Plan(const kernel::Attention& op, Chain& chain) {
  const Shape q = chain.Input(0).desc.shape;
  const auto [shape, grid] = TileHeads(op, q, chain.Input(1).desc.shape, q);
  chain.Launch(grid, [&chain, shape](const Call& call) {
    return AttentionArgs{WithSegments(shape, chain, call),   Strided4dOf(call, chain.Input(0)),
                         Strided4dOf(call, chain.Input(1)),  Strided4dOf(call, chain.Input(2)),
                         Strided4dOf(call, chain.Output(0)), call.At<float>(chain.Output(1))};
  });
}

void Plan(const kernel::AttentionGrad& op, Chain& chain) {
  if (chain.ZeroOutputsIfEmpty({1})) return;
  const Shape q = chain.Input(1).desc.shape;
  const Shape k = chain.Input(2).desc.shape;
  const Operand dy_dot_y =
      chain.Temporary(TensorDesc::RowMajor(DType::kF32, {q[0], q[1], q[2], 1}));
  chain.Sum({dy_dot_y}, {Term(chain.Input(0)) * chain.Input(4)});
  const auto inputs = [&chain, dy_dot_y](const Call& call, const AttentionGeometry& shape) {
    return AttentionGradInputs{WithSegments(shape, chain, call),  Strided4dOf(call, chain.Input(0)),
                               Strided4dOf(call, chain.Input(1)), Strided4dOf(call, chain.Input(2)),
                               Strided4dOf(call, chain.Input(3)), call.At<float>(chain.Input(5)),
                               call.At<float>(dy_dot_y)};
  };
  const auto [by_query, query_grid] = TileHeads(op, q, k, q);
  chain.Launch(query_grid, [&chain, inputs, by_query](const Call& call) {
    return AttentionQueryGradArgs{inputs(call, by_query), Strided4dOf(call, chain.Output(0))};
  });
  const auto [by_key, key_grid] = TileHeads(op, q, k, k);
  chain.Launch(key_grid, [&chain, inputs, by_key](const Call& call) {
    return AttentionKeyGradArgs{inputs(call, by_key), Strided4dOf(call, chain.Output(1)),
                                Strided4dOf(call, chain.Output(2))};
  });
}

}  // namespace lockstep::gpu
