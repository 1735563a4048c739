// Zhang and Sennrich's root mean square norm, over the columns of a matrix. It has no kernel: as an
// op of its own, it keeps only its input and one factor a row for the backward pass.
#include "engine/ops/definition.h"

namespace lockstep {
namespace {

Types RmsResults(const OpCall& call, const TensorType& x, const TensorType& weight) {
  Expect(call, IsFloatOfRank(x, 2) && weight == TensorType{x.dtype, {x.shape[1]}},
         "a matrix and a weight for each column");
  return {x, {x.dtype, {x.shape[0]}}};
}

// (dy, x, weight, factors) -> (dx, dweight). Each product is written anew where it is needed, so
// that it fuses into its one user.
const OpDef& kRmsNormGrad = RegisterOp({
    .name = "rms_norm_grad",
    .inputs = {4},
    .infer = [](const OpCall& call) -> Types {
      const Types& in = call.inputs;
      Expect(call, RmsResults(call, in[1], in[2]) == Types{in[0], in[3]},
             "the results of that norm");
      return {in[1], in[2]};
    },
    .precision = Precision::kFollows,
    .sharding = [](const OpCall& call) { return Einsum("nC,nC,C,n->nC,C", call); },
    .composed = [](const Tensors& in, const Attributes&) -> Tensors {
      const Tensor& dy = in[0];
      const Tensor factor = ToMatrix(in[3], 1);
      const auto normal = [&] { return in[1] * factor; };
      const Tensor along = Mean(dy * in[2] * normal(), {1}, KeepAxes::kYes);
      const Tensor dweight = Sum(dy * normal(), {0});
      return {(dy * in[2] - normal() * along) * factor, dweight};
    },
});

// (x, weight) -> (y, the factor of each row).
const OpDef& kRmsNorm = RegisterOp({
    .name = "rms_norm",
    .inputs = {2},
    .infer =
        [](const OpCall& call) {
          call.attributes.Real("epsilon");
          return RmsResults(call, call.inputs[0], call.inputs[1]);
        },
    .gradient =
        [](const GradientArgs& g) {
          return Apply(kRmsNormGrad, {g.output_grad, g.inputs[0], g.inputs[1], g.outputs[1]});
        },
    .auxiliary_outputs = true,
    .precision = Precision::kFollows,
    .sharding = [](const OpCall& call) { return Einsum("nC,C->nC,n", call); },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      const Tensor factors = 1 / Sqrt(Mean(Square(in[0]), {1}) + attributes.Real("epsilon"));
      return {in[0] * ToMatrix(factors, 1) * in[1], factors};
    },
});

}  // namespace

Tensor RmsNorm(const Tensor& x, const Tensor& weight, double epsilon) {
  return Reshape(Apply(kRmsNorm, {ToMatrix(x), weight}, {{"epsilon", epsilon}})[0], x.shape());
}

}  // namespace lockstep
