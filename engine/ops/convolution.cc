#include "engine/ops/definition.h"

namespace lockstep {
namespace {

kernel::Conv ConvOf(const OpCall& call) {
  return {WindowOf(call.attributes), call.attributes.Int("groups")};
}

TensorType ConvResult(const OpCall& call, const TensorType& x, const TensorType& weight) {
  const auto [window, groups] = ConvOf(call);
  Expect(call, IsFloatOfRank(x, 4) && IsFloatOfRank(weight, 4) && x.dtype == weight.dtype,
         "images [batch,channels,height,width] and a weight of their type");
  Expect(call,
         groups >= 1 && x.shape[1] % groups == 0 && weight.shape[0] % groups == 0 &&
             x.shape[1] / groups == weight.shape[1],
         absl::StrCat("channels, in and out, that divide into ", groups, " groups"));
  return {x.dtype,
          SlideWindow(x.shape, weight.shape[0], {weight.shape[2], weight.shape[3]}, window)};
}

// Channels split only where they form one group. A bias has no input channels, and yet is no
// partial sum when they are split, so the composed form takes it apart.
ShardingRule ConvSharding(std::string equation, const OpCall& call, bool has_bias) {
  for (char& label : equation) {
    if (label == 'c' && has_bias) label = 'C';
    if (ConvOf(call).groups > 1 && (label == 'c' || label == 'C' || label == 'o')) label = '_';
  }
  return Einsum(equation, call);
}

// The convolution's own attributes among those of one of its gradients.
Attributes ConvAttributes(const Attributes& attributes) {
  Attributes own = WindowAttributes(WindowOf(attributes));
  own.Set("groups", attributes.Int("groups"));
  return own;
}

// Of the two operands of the convolution, the gradient of the one whose type is `like`.
Tensor OperandGradient(std::string_view op, const Tensors& inputs, const Tensor& like,
                       const Attributes& of_gradient) {
  Attributes attributes = ConvAttributes(of_gradient);
  attributes.Set("size", Shape{like.size(2), like.size(3)});
  attributes.Set("bias", 0);
  return Apply(FindOp(op), inputs, attributes)[0];
}

// (dy, weight), for an input whose height and width are "size".
const OpDef& kConvInputGrad = RegisterOp({
    .name = "conv_input_grad",
    .inputs = {2},
    .infer = [](const OpCall& call) -> Types {
      const TensorType& dy = call.inputs[0];
      const TensorType& weight = call.inputs[1];
      Expect(call, IsFloatOfRank(dy, 4) && IsFloatOfRank(weight, 4), "operands of rank 4");
      const auto [height, width] = PairOf(call.attributes, "size");
      const TensorType x = {dy.dtype,
                            {dy.shape[0], weight.shape[1] * ConvOf(call).groups, height, width}};
      Expect(call, ConvResult(call, x, weight) == dy, "the gradient of that convolution");
      return {x};
    },
    .gradient = [](const GradientArgs& g) -> Tensors {
      const Tensor& weight = g.inputs[1];
      Tensors grads(2);
      if (g.wanted[0]) {
        grads[0] = Apply(FindOp("conv"), {g.output_grad, weight}, ConvAttributes(g.attributes))[0];
      }
      if (g.wanted[1]) {
        grads[1] =
            OperandGradient("conv_weight_grad", {g.output_grad, g.inputs[0]}, weight, g.attributes);
      }
      return grads;
    },
    .precision = Precision::kReduced,
    .sharding = [](const OpCall& call) { return ConvSharding("no__,oc__->nc__", call, false); },
    .kernel = [](const OpCall& call) -> kernel::Any { return kernel::ConvInputGrad{ConvOf(call)}; },
});

// (x, dy), for a weight whose height and width are "size", and with "bias" a bias too.
const OpDef& kConvWeightGrad = RegisterOp({
    .name = "conv_weight_grad",
    .inputs = {2},
    .infer =
        [](const OpCall& call) {
          const TensorType& x = call.inputs[0];
          const TensorType& dy = call.inputs[1];
          const int64_t groups = ConvOf(call).groups;
          Expect(call, IsFloatOfRank(x, 4) && IsFloatOfRank(dy, 4) && groups >= 1,
                 "operands of rank 4");
          const auto [height, width] = PairOf(call.attributes, "size");
          Types grads = {{x.dtype, {dy.shape[1], x.shape[1] / groups, height, width}}};
          Expect(call, ConvResult(call, x, grads[0]) == dy, "the gradient of that convolution");
          if (call.attributes.Int("bias") != 0) grads.push_back({x.dtype, {dy.shape[1]}});
          return grads;
        },
    .gradient = [](const GradientArgs& g) -> Tensors {
      const Tensor& x = g.inputs[0];
      Tensors grads(2);
      if (g.wanted[0]) {
        grads[0] =
            OperandGradient("conv_input_grad", {g.inputs[1], g.output_grad}, x, g.attributes);
      }
      if (g.wanted[1]) {
        Tensors operands = {x};
        operands.insert(operands.end(), g.output_grads.begin(), g.output_grads.end());
        grads[1] = Apply(FindOp("conv"), operands, ConvAttributes(g.attributes))[0];
      }
      return grads;
    },
    .precision = Precision::kReduced,
    .sharding =
        [](const OpCall& call) {
          return ConvSharding("nc__,no__->oc__,o", call, call.outputs.size() == 2);
        },
    .kernel = [](const OpCall& call) -> kernel::Any {
      return kernel::ConvWeightGrad{ConvOf(call)};
    },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      Attributes without_bias = attributes;
      without_bias.Set("bias", 0);
      Tensors grads = Apply(FindOp("conv_weight_grad"), in, without_bias);
      if (attributes.Int("bias") != 0) grads.push_back(Sum(in[1], {0, 2, 3}));
      return grads;
    },
});

Tensors ConvGradient(const GradientArgs& g) {
  const Tensor& x = g.inputs[0];
  const Tensor& weight = g.inputs[1];
  const bool bias_wanted = g.wanted.size() == 3 && g.wanted[2];
  Tensors grads(1);
  Attributes attributes = g.attributes;
  if (g.wanted[0]) {
    attributes.Set("size", Shape{x.size(2), x.size(3)});
    grads = Apply(kConvInputGrad, {g.output_grad, weight}, attributes);
  }
  if (g.wanted[1] || bias_wanted) {
    attributes.Set("size", Shape{weight.size(2), weight.size(3)});
    attributes.Set("bias", int64_t{bias_wanted});
    for (Tensor& grad : Apply(kConvWeightGrad, {x, g.output_grad}, attributes)) {
      grads.push_back(std::move(grad));
    }
  }
  return grads;
}

const OpDef& kConv = RegisterOp({
    .name = "conv",
    .inputs = {2, 3},
    .infer = [](const OpCall& call) -> Types {
      const TensorType y = ConvResult(call, call.inputs[0], call.inputs[1]);
      Expect(call, call.inputs.size() == 2 || call.inputs[2] == TensorType{y.dtype, {y.shape[1]}},
             "a bias for each output channel");
      return {y};
    },
    .gradient = ConvGradient,
    .precision = Precision::kReduced,
    .sharding =
        [](const OpCall& call) {
          return ConvSharding("nc__,oc__,o->no__", call, call.inputs.size() == 3);
        },
    .kernel = [](const OpCall& call) -> kernel::Any { return ConvOf(call); },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      const Tensor y = Apply(FindOp("conv"), {in[0], in[1]}, attributes)[0];
      return {in.size() == 2 ? y : y + Reshape(in[2], {in[2].size(0), 1, 1})};
    },
});

}  // namespace

Tensor Conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const kernel::Conv& conv) {
  Attributes attributes = WindowAttributes(conv.window);
  attributes.Set("groups", conv.groups);
  return Apply(kConv, bias.defined() ? Tensors{x, weight, bias} : Tensors{x, weight},
               attributes)[0];
}

}  // namespace lockstep
