#include <algorithm>
#include <utility>

#include "kernels/cuda/plan/binding.h"
#include "kernels/cuda/plan/dnn_steps.h"
#include "kernels/cuda/plan/kernels.h"
#include "kernels/layouts.h"

namespace lockstep::cuda {
namespace {

// As B,T,H,D, so that merging the heads needs no copy.
TensorDesc InterleavedHeads(const TensorDesc& tensor) {
  return {tensor.dtype, tensor.shape, DenseStrides(tensor.shape, {0, 2, 1, 3})};
}

// cuDNN reads heads in whole vectors.
bool HasVectorRows(const TensorDesc& tensor) {
  const int64_t unit = kDnnAlignment / SizeOf(tensor.dtype);
  return tensor.strides[3] == 1 &&
         std::all_of(tensor.strides.begin(), tensor.strides.end() - 1,
                     [&](int64_t stride) { return stride > 0 && stride % unit == 0; });
}

// Adds cuDNN's fused kernel, if it has one: only for bf16, and some sizes of head.
bool TryDnnAttention(Chain& chain) {
  const KernelSpec& own = chain.spec();
  KernelSpec spec = {own.op};
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  for (size_t i = 0; i < own.inputs.size() + own.outputs.size(); ++i) {
    const bool reads = i < own.inputs.size();
    Operand operand = reads ? chain.Input(i) : chain.Output(i - own.inputs.size());
    TensorDesc wanted = operand.desc;
    if (wanted.rank() == 3) {
      wanted.shape.push_back(1);
      wanted.strides = RowMajorStrides(wanted.shape);
      operand.desc = wanted;
    } else if (wanted.dtype != DType::kBf16) {
      return false;
    } else if (!HasVectorRows(wanted)) {
      wanted = InterleavedHeads(wanted);
    }
    (reads ? inputs : outputs).push_back(operand);
    (reads ? spec.inputs : spec.outputs).push_back(wanted);
  }
  const DnnPlan* plan = FindDnnPlan(chain, spec);
  if (plan != nullptr) AddDnnPlan(chain, *plan, spec, inputs, outputs);
  return plan != nullptr;
}

// For blocks that take the rows of `owner`, which is q or k.
std::pair<AttentionGeometry, Grid> TileHeads(const kernel::Attention& op, const Shape& q,
                                             const Shape& k, const Shape& owner) {
  const int64_t row_tiles = DivideUp(owner[2], AttentionGeometry::kTile);
  return {{SmallSize(q[1]), SmallSize(q[2]), SmallSize(k[2]), SmallSize(q[3]), SmallSize(row_tiles),
           static_cast<float>(op.scale), op.causal},
          {.blocks = q[0] * q[1] * row_tiles,
           .blocks_y = std::max<int64_t>(DivideUp(q[3], AttentionGeometry::kTile), 1),
           .shared_bytes = AttentionGeometry::kSharedBytes}};
}

}  // namespace

void ChooseLayouts(const kernel::Attention& /*op*/, KernelSpec& spec, bool /*tf32*/) {
  TensorDesc& log_sum = spec.inputs.size() > 3 ? spec.inputs[5] : spec.outputs[1];
  Widen(log_sum);
  MakeRowMajor(log_sum);
  for (TensorDesc& output : spec.outputs) {
    if (output.rank() == 4) output = InterleavedHeads(output);
  }
}

void Plan(const kernel::Attention& op, Chain& chain) {
  const Shape q = chain.Input(0).desc.shape;
  if (NumElements(q) > 0 && TryDnnAttention(chain)) return;
  const auto [shape, grid] = TileHeads(op, q, chain.Input(1).desc.shape, q);
  chain.Launch(grid, [&chain, shape](const Call& call) {
    return AttentionArgs{shape,
                         Strided4dOf(call, chain.Input(0)),
                         Strided4dOf(call, chain.Input(1)),
                         Strided4dOf(call, chain.Input(2)),
                         Strided4dOf(call, chain.Output(0)),
                         call.At<float>(chain.Output(1))};
  });
}

void Plan(const kernel::AttentionGrad& op, Chain& chain) {
  if (chain.ZeroOutputsIfEmpty({1}) || TryDnnAttention(chain)) return;
  const Shape q = chain.Input(1).desc.shape;
  const Shape k = chain.Input(2).desc.shape;
  const Operand dy_dot_y =
      chain.Temporary(TensorDesc::RowMajor(DType::kF32, {q[0], q[1], q[2], 1}));
  chain.Sum({dy_dot_y}, {Term(chain.Input(0)) * chain.Input(4)});
  const auto inputs = [&chain, dy_dot_y](const Call& call, const AttentionGeometry& shape) {
    return AttentionGradInputs{shape,
                               Strided4dOf(call, chain.Input(0)),
                               Strided4dOf(call, chain.Input(1)),
                               Strided4dOf(call, chain.Input(2)),
                               Strided4dOf(call, chain.Input(3)),
                               call.At<float>(chain.Input(5)),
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

}  // namespace lockstep::cuda
