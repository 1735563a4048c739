#include "engine/ops/definition.h"

namespace lockstep {
namespace {

Shape BatchOf(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

Types InferMatmul(const OpCall& call) {
  const TensorType& a = call.inputs[0];
  const TensorType& b = call.inputs[1];
  const size_t rank = a.shape.size();
  Expect(call,
         rank >= 2 && IsFloatOfRank(b, rank) && a.dtype == b.dtype &&
             BatchOf(a.shape) == BatchOf(b.shape) && a.shape[rank - 1] == b.shape[rank - 2],
         "[...,m,k] and [...,k,n] of one float type");
  TensorType result = a;
  result.shape.back() = b.shape.back();
  return {result};
}

const OpDef& kMatmul = RegisterOp({
    .name = "matmul",
    .inputs = {2},
    .infer = InferMatmul,
    .gradient = [](const GradientArgs& g) -> Tensors {
      return {g.wanted[0] ? Matmul(g.output_grad, Transpose(g.inputs[1])) : Tensor(),
              g.wanted[1] ? Matmul(Transpose(g.inputs[0]), g.output_grad) : Tensor()};
    },
    .precision = Precision::kReduced,
    .sharding = [](const OpCall& call) { return Einsum("...mk,...kn->...mn", call); },
    .kernel = [](const OpCall&) -> kernel::Any { return kernel::Matmul{}; },
});

Tensor RepeatMatrices(const Tensor& x, Shape batch) {
  batch.insert(batch.end(), x.shape().end() - 2, x.shape().end());
  return BroadcastTo(x, batch);
}

}  // namespace

Tensor Matmul(const Tensor& a, const Tensor& b) {
  if (b.rank() == 1) {
    const Tensor column = Matmul(a, Reshape(b, {b.size(0), 1}));
    return Reshape(column, Shape(a.shape().begin(), a.shape().end() - 1));
  }
  if (a.rank() == 0 || b.rank() == 0) throw BadInput("matmul takes no scalar: multiply instead");
  if (b.rank() == 2) return Affine(a, b, Tensor());
  if (a.rank() == 1) return Matmul(Transpose(b), a);
  const std::optional<Shape> batch = BroadcastShapes(BatchOf(a.shape()), BatchOf(b.shape()));
  if (!batch) return Apply(kMatmul, {a, b})[0];  // Throws, with both shapes.
  return Apply(kMatmul, {RepeatMatrices(a, *batch), RepeatMatrices(b, *batch)})[0];
}

// As one matrix product, so that the weight's gradient is one too.
Tensor Affine(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor product = Apply(kMatmul, {ToMatrix(x), weight})[0];
  Shape shape = x.shape();
  shape.back() = weight.size(1);
  return Reshape(bias.defined() ? product + bias : product, shape);
}

}  // namespace lockstep
