// Ops that treat each element by itself. In a graph their operands have one shape and type:
// the functions at the end broadcast and promote.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/ops/definition.h"
#include "engine/ops/fused.h"
#include "engine/tensor/eager.h"
#include "engine/tensor/trace.h"

namespace lockstep {
namespace {

using Gradient = Tensors (*)(const GradientArgs&);

Types InferArithmetic(const OpCall& call) {
  Expect(call, call.inputs.front() == call.inputs.back(), "operands of one shape and type");
  return {call.inputs[0]};
}

Types InferPredicate(const OpCall& call) {
  return {{DType::kBool, InferArithmetic(call)[0].shape}};
}

Types InferWhere(const OpCall& call) {
  const TensorType& result = call.inputs[1];
  Expect(call, call.inputs[0] == TensorType{DType::kBool, result.shape} && call.inputs[2] == result,
         "a condition and two choices of one shape and type");
  return {result};
}

Types InferCast(const OpCall& call) { return {{DTypeOf(call), call.inputs[0].shape}}; }

Types InferConstant(const OpCall& call) {
  call.attributes.Real("value");
  return {{DTypeOf(call), call.attributes.Ints("shape")}};
}

kernel::Any PointwiseKernel(const OpCall& call) {
  Expr expr;
  std::vector<int> operands;
  for (const TensorType& input : call.inputs) {
    operands.push_back(expr.Input(static_cast<int>(operands.size()), input.dtype));
  }
  expr.results = {AppendPointwise(expr, call, operands)};
  return kernel::Elementwise{expr};
}

// A pointwise op has the name of its instruction.
const OpDef& Pointwise(ExprOp op, Gradient gradient = nullptr,
                       Types (*infer)(const OpCall&) = InferArithmetic) noexcept {
  return RegisterOp({
      .name = NameOf(op),
      .inputs = {Arity(op)},
      .infer = infer,
      .gradient = gradient,
      .precision = Precision::kFollows,
      .sharding = [](const OpCall& call) { return AlignedDims(call); },
      .linear = op == ExprOp::kAdd || op == ExprOp::kSub || op == ExprOp::kNeg,
      .localize = op == ExprOp::kConstant ? LocalizeShape : nullptr,
      .pointwise = op,
      .kernel = PointwiseKernel,
  });
}

// 1 where a < b, and a half where they tie.
Tensor ShareIfLess(const Tensor& a, const Tensor& b) {
  return Cast(Less(a, b), a.dtype()) + 0.5 * Cast(Equal(a, b), a.dtype());
}

const OpDef& kConstant = Pointwise(ExprOp::kConstant, nullptr, InferConstant);
const OpDef& kCast = Pointwise(
    ExprOp::kCast,
    [](const GradientArgs& g) -> Tensors { return {Cast(g.output_grad, g.inputs[0].dtype())}; },
    InferCast);

const OpDef& kAdd = Pointwise(
    ExprOp::kAdd, [](const GradientArgs& g) -> Tensors { return {g.output_grad, g.output_grad}; });
const OpDef& kSub = Pointwise(ExprOp::kSub, [](const GradientArgs& g) -> Tensors {
  return {g.output_grad, g.wanted[1] ? -g.output_grad : Tensor()};
});
const OpDef& kMul = Pointwise(ExprOp::kMul, [](const GradientArgs& g) -> Tensors {
  return {g.wanted[0] ? g.output_grad * g.inputs[1] : Tensor(),
          g.wanted[1] ? g.output_grad * g.inputs[0] : Tensor()};
});
const OpDef& kDiv = Pointwise(ExprOp::kDiv, [](const GradientArgs& g) -> Tensors {
  const Tensor scaled = g.output_grad / g.inputs[1];
  if (!g.wanted[1]) return {scaled};
  // The quotient only saves work, so it may be written in place.
  const bool overwritten = g.outputs[0].impl().is_stale();
  return {scaled, -scaled * (overwritten ? g.inputs[0] / g.inputs[1] : g.outputs[0])};
});
const OpDef& kPow = Pointwise(ExprOp::kPow, [](const GradientArgs& g) -> Tensors {
  const Tensor& base = g.inputs[0];
  const Tensor& exponent = g.inputs[1];
  Tensors grads(2);
  if (g.wanted[0]) {
    grads[0] = g.output_grad * Where(Equal(exponent, 0), 0, exponent * Pow(base, exponent - 1));
  }
  if (g.wanted[1]) grads[1] = g.output_grad * Where(Equal(base, 0), 0, g.outputs[0] * Log(base));
  return grads;
});
const OpDef& kMaximum = Pointwise(ExprOp::kMax, [](const GradientArgs& g) -> Tensors {
  return {g.output_grad * ShareIfLess(g.inputs[1], g.inputs[0]),
          g.output_grad * ShareIfLess(g.inputs[0], g.inputs[1])};
});
const OpDef& kMinimum = Pointwise(ExprOp::kMin, [](const GradientArgs& g) -> Tensors {
  return {g.output_grad * ShareIfLess(g.inputs[0], g.inputs[1]),
          g.output_grad * ShareIfLess(g.inputs[1], g.inputs[0])};
});

const OpDef& kNeg =
    Pointwise(ExprOp::kNeg, [](const GradientArgs& g) -> Tensors { return {-g.output_grad}; });
const OpDef& kAbs = Pointwise(ExprOp::kAbs, [](const GradientArgs& g) -> Tensors {
  const Tensor& x = g.inputs[0];
  return {Where(Less(x, 0), -g.output_grad, Where(Less(0, x), g.output_grad, 0))};
});
const OpDef& kSqrt = Pointwise(ExprOp::kSqrt, [](const GradientArgs& g) -> Tensors {
  return {0.5 * g.output_grad / g.outputs[0]};
});
const OpDef& kExp = Pointwise(
    ExprOp::kExp, [](const GradientArgs& g) -> Tensors { return {g.output_grad * g.outputs[0]}; });
const OpDef& kLog = Pointwise(
    ExprOp::kLog, [](const GradientArgs& g) -> Tensors { return {g.output_grad / g.inputs[0]}; });
const OpDef& kLog1p = Pointwise(ExprOp::kLog1p, [](const GradientArgs& g) -> Tensors {
  return {g.output_grad / (1 + g.inputs[0])};
});

// Written with the output, so that the input need not be kept.
const OpDef& kRelu = Pointwise(ExprOp::kRelu, [](const GradientArgs& g) -> Tensors {
  return {Where(Less(0, g.outputs[0]), g.output_grad, 0)};
});
const OpDef& kTanh = Pointwise(ExprOp::kTanh, [](const GradientArgs& g) -> Tensors {
  return {g.output_grad * (1 - Square(g.outputs[0]))};
});
const OpDef& kSigmoid = Pointwise(ExprOp::kSigmoid, [](const GradientArgs& g) -> Tensors {
  return {g.output_grad * g.outputs[0] * (1 - g.outputs[0])};
});
constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
const OpDef& kGeluSlope = Pointwise(ExprOp::kGeluSlope, [](const GradientArgs& g) -> Tensors {
  const Tensor square = Square(g.inputs[0]);
  return {g.output_grad * (kRootOfTwoOverPi / 2) * Exp(-0.5 * square) * (2 - square)};
});
const OpDef& kGelu = Pointwise(ExprOp::kGelu, [](const GradientArgs& g) -> Tensors {
  return {g.output_grad * Apply(kGeluSlope, g.inputs)[0]};
});
const OpDef& kGeluTanhSlope =
    Pointwise(ExprOp::kGeluTanhSlope, [](const GradientArgs& g) -> Tensors {
      constexpr double kCubic = 0.044715;
      const Tensor& x = g.inputs[0];
      const Tensor cubic = kCubic * Square(x);
      const Tensor t = Tanh(kRootOfTwoOverPi * x * (1 + cubic));
      const Tensor inner_slope = kRootOfTwoOverPi * (1 + 3 * cubic);
      return {g.output_grad * (1 - Square(t)) *
              (kRootOfTwoOverPi * (1 + 6 * cubic) - x * t * Square(inner_slope))};
    });
const OpDef& kGeluTanh = Pointwise(ExprOp::kGeluTanh, [](const GradientArgs& g) -> Tensors {
  return {g.output_grad * Apply(kGeluTanhSlope, g.inputs)[0]};
});

const OpDef& kEqual = Pointwise(ExprOp::kEqual, nullptr, InferPredicate);
const OpDef& kNotEqual = Pointwise(ExprOp::kNotEqual, nullptr, InferPredicate);
const OpDef& kLess = Pointwise(ExprOp::kLess, nullptr, InferPredicate);
const OpDef& kLessEqual = Pointwise(ExprOp::kLessEqual, nullptr, InferPredicate);
const OpDef& kIsFinite = Pointwise(ExprOp::kIsFinite, nullptr, InferPredicate);
const OpDef& kWhere = Pointwise(
    ExprOp::kWhere,
    [](const GradientArgs& g) -> Tensors {
      return {Tensor(), Where(g.inputs[0], g.output_grad, 0), Where(g.inputs[0], 0, g.output_grad)};
    },
    InferWhere);

// The shape and type that the operands meet at, starting from `common`.
TensorType CommonType(TensorType common, const Operand& a, const Operand& b) {
  for (const Operand* operand : {&a, &b}) {
    if (!operand->tensor.defined()) continue;
    std::optional<Shape> shape = BroadcastShapes(common.shape, operand->tensor.shape());
    if (!shape) {
      throw BadInput("the shapes ", ToString(common.shape), " and ",
                     ToString(operand->tensor.shape()), " do not broadcast");
    }
    common = {std::max(common.dtype, operand->tensor.dtype()), std::move(*shape)};
  }
  for (const Operand* operand : {&a, &b}) {
    const double number = operand->number;
    if (IsFloat(common.dtype) || RoundTo(common.dtype, number) == number) continue;
    common.dtype = RoundTo(DType::kI64, number) == number ? DType::kI64 : DType::kF32;
  }
  return common;
}

Tensor Promote(const Operand& operand, const TensorType& type) {
  if (!operand.tensor.defined()) {
    return Trace::Current() ? Full(type, operand.number) : eager::Repeated(type, operand.number);
  }
  const Tensor cast = Cast(operand.tensor, type.dtype);
  const TensorImpl& data = cast.impl();
  if (data.type.shape == type.shape || !data.storage || cast.requires_grad() || Trace::Current()) {
    return BroadcastTo(cast, type.shape);
  }
  // Nothing would record the op, which costs more than a small sum does.
  return Tensor(TensorImpl{type, data.storage, data.desc().BroadcastTo(type.shape).strides,
                           data.offset, data.kept_version});
}

Tensor ApplyBinary(const OpDef& op, const Operand& a, const Operand& b,
                   DType least = DType::kBool) {
  if (a.tensor.defined() && b.tensor.defined() && a.tensor.type() == b.tensor.type() &&
      a.tensor.dtype() >= least) {
    return Apply(op, {a.tensor, b.tensor})[0];
  }
  const TensorType type = CommonType({least, {}}, a, b);
  return Apply(op, {Promote(a, type), Promote(b, type)})[0];
}

Tensor ApplyReal(const OpDef& op, const Tensor& x) {
  return Apply(op, {Cast(x, std::max(x.dtype(), DType::kF32))})[0];
}

}  // namespace

int AppendPointwise(Expr& expr, const OpCall& call, std::span<const int> operands) {
  const DType dtype = call.outputs[0].dtype;
  const ExprOp op = call.op.pointwise.value_or(ExprOp::kConstant);
  if (op == ExprOp::kConstant) return expr.Constant(call.attributes.Real("value"), dtype);
  std::array<int, 3> padded = {};
  std::copy(operands.begin(), operands.end(), padded.begin());
  return expr.Add(op, dtype, padded);
}

Tensor Full(const TensorType& type, double value) {
  return Apply(
      kConstant, {},
      {{"value", value}, {"dtype", std::string(NameOf(type.dtype))}, {"shape", type.shape}})[0];
}

Tensor Cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return Apply(kCast, {x}, {{"dtype", std::string(NameOf(dtype))}})[0];
}

Tensor operator+(const Operand& a, const Operand& b) { return ApplyBinary(kAdd, a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return ApplyBinary(kSub, a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return ApplyBinary(kMul, a, b); }
Tensor operator/(const Operand& a, const Operand& b) {
  return ApplyBinary(kDiv, a, b, DType::kF32);
}
Tensor operator-(const Tensor& x) { return Apply(kNeg, {x})[0]; }
Tensor Pow(const Operand& base, const Operand& exponent) {
  return ApplyBinary(kPow, base, exponent, DType::kF32);
}
Tensor Maximum(const Operand& a, const Operand& b) { return ApplyBinary(kMaximum, a, b); }
Tensor Minimum(const Operand& a, const Operand& b) { return ApplyBinary(kMinimum, a, b); }
Tensor Abs(const Tensor& x) { return Apply(kAbs, {x})[0]; }
Tensor Square(const Tensor& x) { return x * x; }
Tensor Sqrt(const Tensor& x) { return ApplyReal(kSqrt, x); }
Tensor Exp(const Tensor& x) { return ApplyReal(kExp, x); }
Tensor Log(const Tensor& x) { return ApplyReal(kLog, x); }
Tensor Log1p(const Tensor& x) { return ApplyReal(kLog1p, x); }

Tensor Relu(const Tensor& x) { return Apply(kRelu, {x})[0]; }
Tensor Tanh(const Tensor& x) { return ApplyReal(kTanh, x); }
Tensor Sigmoid(const Tensor& x) { return ApplyReal(kSigmoid, x); }
Tensor Silu(const Tensor& x) { return x * Sigmoid(x); }
Tensor Gelu(const Tensor& x) { return ApplyReal(kGelu, x); }
Tensor GeluTanh(const Tensor& x) { return ApplyReal(kGeluTanh, x); }

Tensor Equal(const Operand& a, const Operand& b) { return ApplyBinary(kEqual, a, b); }
Tensor NotEqual(const Operand& a, const Operand& b) { return ApplyBinary(kNotEqual, a, b); }
Tensor Less(const Operand& a, const Operand& b) { return ApplyBinary(kLess, a, b); }
Tensor LessEqual(const Operand& a, const Operand& b) { return ApplyBinary(kLessEqual, a, b); }
Tensor IsFinite(const Tensor& x) { return Apply(kIsFinite, {x})[0]; }

Tensor Where(const Tensor& condition, const Operand& then, const Operand& otherwise) {
  const TensorType type = CommonType({DType::kBool, condition.shape()}, then, otherwise);
  return Apply(kWhere, {Promote(condition, {DType::kBool, type.shape}), Promote(then, type),
                        Promote(otherwise, type)})[0];
}

}  // namespace lockstep
