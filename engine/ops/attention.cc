#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "engine/ops/definition.h"
#include "engine/ops/random.h"
#include "engine/ops/softmax.h"

namespace lockstep {
namespace {

kernel::Attention AttentionOf(const Attributes& attributes) {
  return {attributes.Real("scale"), attributes.Int("causal") != 0};
}

// They follow the inputs that every call has.
bool HasSegments(size_t inputs) { return inputs % 3 == 1; }
Tensor SegmentsAmong(const Tensors& in) { return HasSegments(in.size()) ? in.back() : Tensor(); }

ShardingRule AttentionRule(const OpCall& call, std::string_view inputs, std::string_view outputs) {
  return Einsum(absl::StrCat(inputs, HasSegments(call.inputs.size()) ? ",b_" : "", "->", outputs),
                call);
}

Types AttentionResults(const OpCall& call, const TensorType& q, const TensorType& k,
                       const TensorType& v) {
  AttentionOf(call.attributes);
  Expect(call,
         IsFloatOfRank(q, 4) && IsFloatOfRank(k, 4) && k == v &&
             k == TensorType{q.dtype, {q.shape[0], q.shape[1], k.shape[2], q.shape[3]}} &&
             (k.shape[2] > 0 || q.shape[2] == 0),
         "queries, keys and values of [batch,heads,length,size]");
  Expect(call,
         !HasSegments(call.inputs.size()) ||
             (q == k && call.inputs.back() == TensorType{DType::kI32, {q.shape[0], q.shape[2]}}),
         "an i32 segment for each position");
  return {q, {q.dtype, {q.shape[0], q.shape[1], q.shape[2]}}};
}

Tensor AttentionScores(const Tensor& q, const Tensor& k, const kernel::Attention& attention,
                       const Tensor& segments) {
  Tensor scores = Matmul(q, Transpose(k)) * attention.scale;
  if (segments.defined()) {
    const Tensor same = Equal(Reshape(segments, {q.size(0), 1, q.size(2), 1}),
                              Reshape(segments, {q.size(0), 1, 1, q.size(2)}));
    scores = Where(same, scores, -std::numeric_limits<double>::infinity());
  }
  if (!attention.causal) return scores;
  const Tensor visible =
      LessEqual(Iota(DType::kF32, k.size(2)), ToMatrix(Iota(DType::kF32, q.size(2)), 1));
  return Where(visible, scores, -std::numeric_limits<double>::infinity());
}

// (dy, q, k, v, y, log-sum-exp, [segments]).
const OpDef& kAttentionGrad = RegisterOp({
    .name = "attention_grad",
    .inputs = {6, 7},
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
          return AttentionRule(call, "bh__,bh__,bh__,bh__,bh__,bh_", "bh__,bh__,bh__");
        },
    .kernel = [](const OpCall& call) -> kernel::Any {
      return kernel::AttentionGrad{AttentionOf(call.attributes)};
    },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      const kernel::Attention attention = AttentionOf(attributes);
      const Tensor& dy = in[0];
      const Tensor weights =
          SoftmaxGiven(AttentionScores(in[1], in[2], attention, SegmentsAmong(in)), in[5]);
      const Tensor dweights = Matmul(dy, Transpose(in[3]));
      const Tensor dscores =
          weights * (dweights - Sum(dy * in[4], {-1}, KeepAxes::kYes)) * attention.scale;
      return {Matmul(dscores, in[2]), Matmul(Transpose(dscores), in[1]),
              Matmul(Transpose(weights), dy)};
    },
});

const OpDef& kAttention = RegisterOp({
    .name = "attention",
    .inputs = {3, 4},
    .infer =
        [](const OpCall& call) {
          return AttentionResults(call, call.inputs[0], call.inputs[1], call.inputs[2]);
        },
    .gradient =
        [](const GradientArgs& g) {
          Tensors in = {g.output_grad, g.inputs[0],  g.inputs[1],
                        g.inputs[2],   g.outputs[0], g.outputs[1]};
          if (HasSegments(g.inputs.size())) in.push_back(g.inputs.back());
          return Apply(kAttentionGrad, in, g.attributes);
        },
    .auxiliary_outputs = true,
    .precision = Precision::kReduced,
    .sharding =
        [](const OpCall& call) { return AttentionRule(call, "bh__,bh__,bh__", "bh__,bh_"); },
    .kernel = [](const OpCall& call) -> kernel::Any { return AttentionOf(call.attributes); },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      const Tensor scores =
          AttentionScores(in[0], in[1], AttentionOf(attributes), SegmentsAmong(in));
      const Tensor log_sum = LogSumExp(scores);
      return {Matmul(SoftmaxGiven(scores, log_sum), in[2]), log_sum};
    },
});

}  // namespace

Tensor Attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options) {
  const double scale = 1 / std::sqrt(static_cast<double>(q.size(-1)));
  if (options.dropout == 0) {
    Tensors in = {q, k, v};
    if (options.segments.defined()) in.push_back(options.segments);
    return Apply(kAttention, in, {{"scale", scale}, {"causal", int64_t{options.causal}}})[0];
  }
  // The fused kernel draws no mask.
  const Tensor weights = Softmax(AttentionScores(q, k, {scale, options.causal}, options.segments));
  return Matmul(Dropout(weights, options.dropout), v);
}

}  // namespace lockstep
