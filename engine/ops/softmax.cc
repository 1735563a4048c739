// Softmax and cross-entropy, over the columns of a matrix.
#include "engine/ops/softmax.h"

#include "engine/ops/definition.h"

namespace lockstep {
namespace {

const OpDef& kSoftmax = RegisterOp({
    .name = "softmax",
    .infer =
        [](const OpCall& call) {
          Expect(call, IsFloatOfRank(call.inputs[0], 2), "a float matrix");
          return call.inputs;
        },
    .gradient = [](const GradientArgs& g) -> Tensors {
      const Tensor& y = g.outputs[0];
      return {y * (g.output_grad - Sum(g.output_grad * y, {1}, KeepAxes::kYes))};
    },
    .sharding = [](const OpCall& call) { return Einsum("nC->nC", call); },
    .kernel = [](const OpCall&) -> kernel::Any { return kernel::Softmax{}; },
    .composed = [](const Tensors& in, const Attributes&) -> Tensors {
      return {SoftmaxGiven(in[0], LogSumExp(in[0]))};
    },
});

TensorType LossPerRow(const OpCall& call, const TensorType& logits, const TensorType& targets) {
  Expect(call,
         IsFloatOfRank(logits, 2) && logits.shape[1] > 0 && IsIndexVector(targets, logits.shape[0]),
         "logits and an integer target for each row");
  return {logits.dtype, targets.shape};
}

Tensor IsTarget(const Tensor& logits, const Tensor& targets) {
  return Equal(ToMatrix(targets, 1), Iota(targets.dtype(), logits.size(1)));
}

Tensor IsClass(const Tensor& logits, const Tensor& targets) {
  return LessEqual(0, targets) * Less(targets, static_cast<double>(logits.size(1)));
}

// (dloss, logits, targets, log-sum-exp).
const OpDef& kCrossEntropyGrad = RegisterOp({
    .name = "cross_entropy_grad",
    .inputs = {4},
    .infer = [](const OpCall& call) -> Types {
      const TensorType loss = LossPerRow(call, call.inputs[1], call.inputs[2]);
      Expect(call, call.inputs[0] == loss && call.inputs[3] == loss, "the results of that loss");
      return {call.inputs[1]};
    },
    .precision = Precision::kFollows,
    .sharding = [](const OpCall& call) { return Einsum("n,nC,n,n->nC", call); },
    .kernel = [](const OpCall&) -> kernel::Any { return kernel::CrossEntropyGrad{}; },
    .composed = [](const Tensors& in, const Attributes&) -> Tensors {
      const Tensor slope = SoftmaxGiven(in[1], in[3]) - IsTarget(in[1], in[2]);
      return {Where(ToMatrix(IsClass(in[1], in[2]), 1), slope * ToMatrix(in[0], 1), 0)};
    },
});

const OpDef& kCrossEntropy = RegisterOp({
    .name = "cross_entropy",
    .inputs = {2},
    .infer =
        [](const OpCall& call) {
          return Types(2, LossPerRow(call, call.inputs[0], call.inputs[1]));
        },
    .gradient =
        [](const GradientArgs& g) {
          return Apply(kCrossEntropyGrad, {g.output_grad, g.inputs[0], g.inputs[1], g.outputs[1]});
        },
    .auxiliary_outputs = true,
    .sharding = [](const OpCall& call) { return Einsum("nC,n->n,n", call); },
    .kernel = [](const OpCall&) -> kernel::Any { return kernel::CrossEntropy{}; },
    .composed = [](const Tensors& in, const Attributes&) -> Tensors {
      const Tensor log_sum = LogSumExp(in[0]);
      const Tensor chosen = Sum(Where(IsTarget(in[0], in[1]), in[0], 0), {1});
      return {Where(IsClass(in[0], in[1]), log_sum - chosen, 0), log_sum};
    },
});

}  // namespace

Tensor LogSumExp(const Tensor& x) {
  const Tensor largest = StopGradient(Max(x, {-1}));
  return largest + Log(Sum(SoftmaxGiven(x, largest), {-1}));
}

Tensor SoftmaxGiven(const Tensor& x, const Tensor& log_sum_exp) {
  Shape shape = log_sum_exp.shape();
  shape.push_back(1);
  return Exp(x - Reshape(log_sum_exp, shape));
}

Tensor Softmax(const Tensor& x) { return Reshape(Apply(kSoftmax, {ToMatrix(x)})[0], x.shape()); }

Tensor CrossEntropy(const Tensor& logits, const Tensor& targets) {
  if (logits.rank() == 0 ||
      Shape(logits.shape().begin(), logits.shape().end() - 1) != targets.shape()) {
    throw BadInput("cross-entropy needs a row of logits for each target, but got logits ",
                   ToString(logits.shape()), " and targets ", ToString(targets.shape()));
  }
  const Tensors results =
      Apply(kCrossEntropy, {ToMatrix(logits), Reshape(targets, {targets.elements()})});
  return Reshape(results[0], targets.shape());
}

}  // namespace lockstep
