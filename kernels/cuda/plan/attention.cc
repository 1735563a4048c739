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

struct Piece {
  int64_t samples;
  int64_t heads;
};

int64_t LargestDivisor(int64_t count, int64_t most) {
  int64_t divisor = std::clamp<int64_t>(most, 1, count);
  while (count % divisor != 0) --divisor;
  return divisor;
}

// cuDNN's deterministic gradient keeps a bf16 matrix of scores for every head that it is given. So
// it is given equal pieces, whose matrices take a small part of the GPU's memory.
Piece GradientPiece(const Shape& q, const Shape& k, int64_t memory_bytes) {
  constexpr int64_t kPartsOfMemory = 64;
  const int64_t heads = memory_bytes / kPartsOfMemory / (q[2] * k[2] * SizeOf(DType::kBf16));
  return {LargestDivisor(q[0], heads / q[1]), LargestDivisor(q[1], heads)};
}

std::vector<Operand> Cut(std::vector<Operand> operands, Piece piece, int64_t sample, int64_t head) {
  for (Operand& operand : operands) {
    TensorDesc& desc = operand.desc;
    operand.offset += (sample * desc.strides[0] + head * desc.strides[1]) * SizeOf(desc.dtype);
    desc.shape[0] = piece.samples;
    desc.shape[1] = piece.heads;
  }
  return operands;
}

// How cuDNN is to find an operand. Nothing if it cannot take its type.
std::optional<TensorDesc> ForDnn(const TensorDesc& desc, bool is_log_sum) {
  if (is_log_sum) return TensorDesc::RowMajor(desc.dtype, desc.shape);
  if (desc.dtype != DType::kBf16) return std::nullopt;
  return HasVectorRows(desc) ? desc : InterleavedHeads(desc);
}

bool HasSegments(const KernelSpec& spec) { return spec.inputs.back().rank() == 2; }

AttentionGeometry WithSegments(AttentionGeometry shape, Chain& chain, const Call& call) {
  if (HasSegments(chain.spec()))
    shape.segments = call.At<int>(chain.Input(chain.spec().inputs.size() - 1));
  return shape;
}

// Adds cuDNN's fused kernel, if it has one: only for bf16, no segments, and some sizes of head.
bool TryDnnAttention(Chain& chain, Piece piece) {
  const KernelSpec& own = chain.spec();
  if (HasSegments(own)) return false;
  KernelSpec spec = {own.op};
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  for (size_t i = 0; i < own.inputs.size() + own.outputs.size(); ++i) {
    const bool reads = i < own.inputs.size();
    Operand operand = reads ? chain.Input(i) : chain.Output(i - own.inputs.size());
    const bool is_log_sum = operand.desc.rank() == 3;
    if (is_log_sum) {
      operand.desc.shape.push_back(1);
      operand.desc.strides = RowMajorStrides(operand.desc.shape);
    }
    const std::optional<TensorDesc> wanted =
        ForDnn(Cut({operand}, piece, 0, 0)[0].desc, is_log_sum);
    if (!wanted) return false;
    (reads ? inputs : outputs).push_back(operand);
    (reads ? spec.inputs : spec.outputs).push_back(*wanted);
  }
  const DnnPlan* plan = FindDnnPlan(chain, spec);
  if (plan == nullptr) return false;
  const Operand workspace = chain.Workspace(plan->workspace_bytes);
  for (int64_t sample = 0; sample < own.inputs[0].shape[0]; sample += piece.samples) {
    for (int64_t head = 0; head < own.inputs[0].shape[1]; head += piece.heads) {
      AddDnnPlan(chain, *plan, spec, Cut(inputs, piece, sample, head),
                 Cut(outputs, piece, sample, head), workspace);
    }
  }
  return true;
}

// Up to 9.15.0, cuDNN's frontend pads such keys with a mask that it copies from a temporary on the
// host. A captured step would read that after it is freed.
bool DnnGradientCanBeCaptured(const Shape& k) {
  return k[2] % 128 == 0 || cudnnGetVersion() > 91500;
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
  if (NumElements(q) > 0 && TryDnnAttention(chain, {q[0], q[1]})) return;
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
  if (k[2] > 0 && DnnGradientCanBeCaptured(k) &&
      TryDnnAttention(chain, GradientPiece(q, k, chain.context().memory_bytes))) {
    return;
  }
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

}  // namespace lockstep::cuda
