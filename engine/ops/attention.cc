#include <cmath>
#include <limits>

#include "engine/ops/definition.h"
#include "engine/ops/random.h"
#include "engine/ops/softmax.h"

namespace lockstep {
namespace {

kernel::Attention AttentionOf(const Attributes& attributes) {
  return {attributes.Real("scale"), attributes.Int("causal") != 0};
}

Types AttentionResults(const OpCall& call, const TensorType& q, const TensorType& k,
                       const TensorType& v) {
  AttentionOf(call.attributes);
  Expect(call,
         IsFloatOfRank(q, 4) && IsFloatOfRank(k, 4) && k == v &&
             k == TensorType{q.dtype, {q.shape[0], q.shape[1], k.shape[2], q.shape[3]}} &&
             (k.shape[2] > 0 || q.shape[2] == 0),
         "queries, keys and values of [batch,heads,length,size]");
  return {q, {q.dtype, {q.shape[0], q.shape[1], q.shape[2]}}};
}

Tensor AttentionScores(const Tensor& q, const Tensor& k, const kernel::Attention& attention) {
  Tensor scores = Matmul(q, Transpose(k)) * attention.scale;
  if (!attention.causal) return scores;
  const Tensor visible =
      LessEqual(Iota(DType::kF32, k.size(2)), ToMatrix(Iota(DType::kF32, q.size(2)), 1));
  return Where(visible, scores, -std::numeric_limits<double>::infinity());
}

// (dy, q, k, v, y, log-sum-exp).
const OpDef& kAttentionGrad = RegisterOp({
    .name = "attention_grad",
    .inputs = {6},
    .infer = [](const OpCall& call) -> Types {
      const Types& in = call.inputs;
      Expect(call,
             in[0] == in[4] && AttentionResults(call, in[1], in[2], in[3]) == Types{in[4], in[5]},
             "the results of that attention");
      return {in[1], in[2], in[3]};
    },
    .precision = Precision::kReduced,
    .sharding =
        [](const OpCall& call) {
          return Einsum("bh__,bh__,bh__,bh__,bh__,bh_->bh__,bh__,bh__", call);
        },
    .kernel = [](const OpCall& call) -> kernel::Any {
      return kernel::AttentionGrad{AttentionOf(call.attributes)};
    },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      const kernel::Attention attention = AttentionOf(attributes);
      const Tensor& dy = in[0];
      const Tensor weights = SoftmaxGiven(AttentionScores(in[1], in[2], attention), in[5]);
      const Tensor dweights = Matmul(dy, Transpose(in[3]));
      const Tensor dscores =
          weights * (dweights - Sum(dy * in[4], {-1}, KeepAxes::kYes)) * attention.scale;
      return {Matmul(dscores, in[2]), Matmul(Transpose(dscores), in[1]),
              Matmul(Transpose(weights), dy)};
    },
});

const OpDef& kAttention = RegisterOp({
    .name = "attention",
    .inputs = {3},
    .infer =
        [](const OpCall& call) {
          return AttentionResults(call, call.inputs[0], call.inputs[1], call.inputs[2]);
        },
    .gradient =
        [](const GradientArgs& g) {
          return Apply(
              kAttentionGrad,
              {g.output_grad, g.inputs[0], g.inputs[1], g.inputs[2], g.outputs[0], g.outputs[1]},
              g.attributes);
        },
    .auxiliary_outputs = true,
    .precision = Precision::kReduced,
    .sharding = [](const OpCall& call) { return Einsum("bh__,bh__,bh__->bh__,bh_", call); },
    .kernel = [](const OpCall& call) -> kernel::Any { return AttentionOf(call.attributes); },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      const Tensor scores = AttentionScores(in[0], in[1], AttentionOf(attributes));
      const Tensor log_sum = LogSumExp(scores);
      return {Matmul(SoftmaxGiven(scores, log_sum), in[2]), log_sum};
    },
});

}  // namespace

Tensor Attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  const double scale = 1 / std::sqrt(static_cast<double>(q.size(-1)));
  if (options.dropout == 0) {
    return Apply(kAttention, {q, k, v}, {{"scale", scale}, {"causal", int64_t{options.causal}}})[0];
  }
  // The fused kernel draws no mask.
  const Tensor weights = Softmax(AttentionScores(q, k, {scale, options.causal}));
  return Matmul(Dropout(weights, options.dropout), v);
}

}  // namespace lockstep
