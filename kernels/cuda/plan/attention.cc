#include <algorithm>
#include <utility>

#include "kernels/base/rounding.h"
#include "kernels/cuda/plan/dnn_steps.h"
#include "kernels/cuda/plan/kernels.h"

namespace lockstep::cuda {
namespace {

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
  const int64_t scores = RoundUp(q[2], 64) * RoundUp(k[2], 128);  // In whole tiles.
  const int64_t heads = memory_bytes / kPartsOfMemory / (scores * SizeOf(DType::kBf16));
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
  return HasVectorRows(desc) ? desc : gpu::InterleavedHeads(desc);
}

// Adds cuDNN's fused kernel, if it has one: only for bf16, no segments, and some sizes of head.
bool TryDnnAttention(Chain& chain, Piece piece) {
  const KernelSpec& own = chain.spec();
  if (gpu::HasSegments(own)) return false;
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

// cuDNN's users report NaNs in two cases. On Hopper, half a tile of keys past the end is not
// masked, which shows when all scores are very negative. The other is a single query.
bool DnnGradientMayBeNan(const kernel::Attention& op, const Shape& q, const Shape& k) {
  return (!op.causal && k[2] % 128 == 64) || q[2] == 1;
}

// cuDNN's frontend takes a float for each query off the workspace, and hands on the rest as it
// lies.
bool DnnGradientHasAnAlignedWorkspace(Piece piece, const Shape& q) {
  return piece.samples * piece.heads * q[2] * SizeOf(DType::kF32) % kDnnAlignment == 0;
}

bool TryDnnGradient(const kernel::Attention& op, Chain& chain) {
  const Shape q = chain.Input(1).desc.shape;
  const Shape k = chain.Input(2).desc.shape;
  if (NumElements(q) == 0 || k[2] == 0) return false;
  const Piece piece = GradientPiece(q, k, chain.context().memory_bytes);
  return DnnGradientCanBeCaptured(k) && !DnnGradientMayBeNan(op, q, k) &&
         DnnGradientHasAnAlignedWorkspace(piece, q) && TryDnnAttention(chain, piece);
}

}  // namespace

void Plan(const kernel::Attention& op, Chain& chain) {
  const Shape q = chain.Input(0).desc.shape;
  if (NumElements(q) == 0 || !TryDnnAttention(chain, {q[0], q[1]})) gpu::Plan(op, chain);
}

void Plan(const kernel::AttentionGrad& op, Chain& chain) {
  if (!TryDnnGradient(op, chain)) gpu::Plan(op, chain);
}

}  // namespace lockstep::cuda
