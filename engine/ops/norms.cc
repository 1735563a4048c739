// Both norms map (x, weight, bias) to (y, mean, variance), and their gradients map
// (dy, x, weight, mean, variance) to (dx, dweight, dbias). Axis 1 holds the features.
#include "engine/ops/definition.h"

namespace lockstep {
namespace {

// What each statistic belongs to.
enum class Per : uint8_t { kRow, kChannel };

double EpsilonOf(const Attributes& attributes) { return attributes.Real("epsilon"); }

template <Per kPer>
Types NormResults(const OpCall& call, const TensorType& x, const TensorType& weight) {
  EpsilonOf(call.attributes);
  if (kPer == Per::kRow) Expect(call, IsFloatOfRank(x, 2), "a matrix");
  Expect(call, IsFloatOfRank(x, 2) || IsFloatOfRank(x, 4),
         "[batch,channels] or [batch,channels,height,width]");
  Expect(call, weight == TensorType{x.dtype, {x.shape[1]}}, "a weight for each feature");
  const TensorType statistic = {x.dtype, {x.shape[kPer == Per::kRow ? 0 : 1]}};
  return {x, statistic, statistic};
}

template <Per kPer>
Types InferNorm(const OpCall& call) {
  Expect(call, call.inputs[1] == call.inputs[2], "a bias like the weight");
  return NormResults<kPer>(call, call.inputs[0], call.inputs[1]);
}

template <Per kPer>
Types InferNormGrad(const OpCall& call) {
  const Types& in = call.inputs;
  Expect(call, NormResults<kPer>(call, in[1], in[2]) == Types{in[0], in[3], in[4]},
         "the results of that norm");
  return {in[1], in[2], in[2]};
}

Tensors NormGradient(const OpDef& grad_op, const GradientArgs& g) {
  return Apply(grad_op, {g.output_grad, g.inputs[0], g.inputs[1], g.outputs[1], g.outputs[2]},
               g.attributes);
}

Tensor InverseDeviation(const Tensor& variance, double epsilon) {
  return 1 / Sqrt(variance + epsilon);
}

Tensor AsColumn(const Tensor& vector) { return Reshape(vector, {vector.size(0), 1}); }

const OpDef& kLayerNormGrad = RegisterOp({
    .name = "layer_norm_grad",
    .inputs = {5},
    .infer = InferNormGrad<Per::kRow>,
    .precision = Precision::kFollows,
    .sharding = [](const OpCall& call) { return Einsum("nC,nC,C,n,n->nC,C,C", call); },
    .kernel = [](const OpCall& call) -> kernel::Any {
      return kernel::LayerNormGrad{{EpsilonOf(call.attributes)}};
    },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      const Tensor& dy = in[0];
      const Tensor scale = AsColumn(InverseDeviation(in[4], EpsilonOf(attributes)));
      const Tensor normal = (in[1] - AsColumn(in[3])) * scale;
      const Tensor dnormal = dy * in[2];
      const Tensor centered = dnormal - AsColumn(Mean(dnormal, {1}));
      return {(centered - normal * AsColumn(Mean(dnormal * normal, {1}))) * scale,
              Sum(dy * normal, {0}), Sum(dy, {0})};
    },
});

const OpDef& kLayerNorm = RegisterOp({
    .name = "layer_norm",
    .inputs = {3},
    .infer = InferNorm<Per::kRow>,
    .gradient = [](const GradientArgs& g) { return NormGradient(kLayerNormGrad, g); },
    .auxiliary_outputs = true,
    .precision = Precision::kFollows,
    .sharding = [](const OpCall& call) { return Einsum("nC,C,C->nC,n,n", call); },
    .kernel = [](const OpCall& call) -> kernel::Any {
      return kernel::LayerNorm{EpsilonOf(call.attributes)};
    },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      const Tensor mean = Mean(in[0], {1});
      const Tensor centered = in[0] - AsColumn(mean);
      const Tensor variance = Mean(Square(centered), {1});
      const Tensor scale = AsColumn(InverseDeviation(variance, EpsilonOf(attributes)));
      return {centered * scale * in[1] + in[2], mean, variance};
    },
});

Axes AllButChannels(const Tensor& x) { return x.rank() == 2 ? Axes{0} : Axes{0, 2, 3}; }

// A vector by channel, shaped to broadcast over x.
Tensor ByChannel(const Tensor& vector, const Tensor& x) {
  return x.rank() == 2 ? vector : Reshape(vector, {vector.size(0), 1, 1});
}

// The composed forms run when the batch is split over workers. Each writes x - mean anew where it
// needs it, so that it fuses into its one user and is never stored.
const OpDef& kBatchNormGrad = RegisterOp({
    .name = "batch_norm_grad",
    .inputs = {5},
    .infer = InferNormGrad<Per::kChannel>,
    .precision = Precision::kFollows,
    .sharding =
        [](const OpCall& call) {
          return Einsum(call.inputs[0].shape.size() == 2 ? "Nc,Nc,c,c,c->Nc,c,c"
                                                         : "NcHW,NcHW,c,c,c->NcHW,c,c",
                        call);
        },
    .kernel = [](const OpCall& call) -> kernel::Any {
      return kernel::BatchNormGrad{{EpsilonOf(call.attributes)}};
    },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      const Tensor& dy = in[0];
      const Tensor& x = in[1];
      const auto centered = [&] { return x - ByChannel(in[3], x); };
      const double count = static_cast<double>(x.elements()) / static_cast<double>(x.size(1));
      const Tensor scale = InverseDeviation(in[4], EpsilonOf(attributes));
      const Tensor dbias = Sum(dy, AllButChannels(x));
      const Tensor dweight = Sum(dy * centered(), AllButChannels(x)) * scale;
      const Tensor shift = ByChannel(dbias / count, x);
      const Tensor slope = ByChannel(dweight * scale / count, x);
      return {(dy - shift - centered() * slope) * ByChannel(in[2] * scale, x), dweight, dbias};
    },
});

const OpDef& kBatchNorm = RegisterOp({
    .name = "batch_norm",
    .inputs = {3},
    .infer = InferNorm<Per::kChannel>,
    .gradient = [](const GradientArgs& g) { return NormGradient(kBatchNormGrad, g); },
    .auxiliary_outputs = true,
    .precision = Precision::kFollows,
    .sharding =
        [](const OpCall& call) {
          return Einsum(call.inputs[0].shape.size() == 2 ? "Nc,c,c->Nc,c,c" : "NcHW,c,c->NcHW,c,c",
                        call);
        },
    .kernel = [](const OpCall& call) -> kernel::Any {
      return kernel::BatchNorm{EpsilonOf(call.attributes)};
    },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      const Tensor& x = in[0];
      const Tensor mean = Mean(x, AllButChannels(x));
      const Tensor variance = Mean(Square(x - ByChannel(mean, x)), AllButChannels(x));
      return {BatchNormWith(x, mean, variance, in[1], in[2], EpsilonOf(attributes)), mean,
              variance};
    },
});

}  // namespace

Tensor LayerNorm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  return Reshape(Apply(kLayerNorm, {ToMatrix(x), weight, bias}, {{"epsilon", epsilon}})[0],
                 x.shape());
}

Normalized BatchNorm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  const Tensors results = Apply(kBatchNorm, {x, weight, bias}, {{"epsilon", epsilon}});
  return {results[0], results[1], results[2]};
}

Tensor BatchNormWith(const Tensor& x, const Tensor& mean, const Tensor& variance,
                     const Tensor& weight, const Tensor& bias, double epsilon) {
  const Attributes attributes = {{"epsilon", epsilon}};
  MakeCall(kBatchNorm, attributes, {x.type(), weight.type(), bias.type()});  // For its checks.
  const Tensor scale = ByChannel(weight * InverseDeviation(variance, epsilon), x);
  return (x - ByChannel(mean, x)) * scale + ByChannel(bias, x);
}

}  // namespace lockstep
