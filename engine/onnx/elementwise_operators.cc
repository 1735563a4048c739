#include <cmath>

#include "engine/onnx/arrays.h"
#include "engine/onnx/operators.h"
#include "engine/ops/composed.h"

namespace lockstep {
namespace {

using UnaryFunction = Tensor (*)(const Tensor&);
using BinaryFunction = Tensor (*)(const Tensor&, const Tensor&);

Tensor Clamped(const Tensor& x, const Operand& least, const Operand& most) {
  const Tensor raised = Where(Less(x, least), least, x);
  return Where(Less(most, raised), most, raised);
}

// The exponential sees only what it is used for, so that it cannot overflow into the gradient.
Tensor Elu(const Tensor& x, double alpha, double slope = 1) {
  const Tensor is_positive = Less(0, x);
  return Where(is_positive, x, alpha * Expm1(Where(is_positive, 0, x) * slope));
}

Tensor Asinh(const Tensor& x) {
  const Tensor is_negative = Less(x, 0);
  const Tensor size = Where(is_negative, -x, x);
  const Tensor y = Log1p(size + Square(size) / (1 + Sqrt(1 + Square(size))));
  return Where(is_negative, -y, y);
}

Tensor PowInTypeOfBase(const Tensor& base, const Tensor& exponent) {
  if (IsFloat(base.dtype())) return Cast(Pow(base, exponent), base.dtype());
  Tensor exact = Cast(IntegerPow(base, exponent), base.dtype());
  if (!IsFloat(exponent.dtype())) return exact;
  return Where(Equal(Trunc(exponent), exponent), exact, Cast(Pow(base, exponent), base.dtype()));
}

void AddUnary(OnnxOperators& table) {
  using T = const Tensor&;
  const std::initializer_list<std::pair<const char*, UnaryFunction>> functions = {
      {"Abs", Abs},
      {"Acosh", [](T x) { return Log(x + Sqrt((x - 1) * (x + 1))); }},
      {"Asinh", Asinh},
      {"Atanh", [](T x) { return (Log1p(x) - Log1p(-x)) / 2; }},
      {"Ceil", Ceil},
      {"Cos", Cos},
      {"Cosh", [](T x) { return (Exp(x) + Exp(-x)) / 2; }},
      {"Erf", Erf},
      {"Exp", Exp},
      {"Floor", Floor},
      {"HardSwish", [](T x) { return x * Clamped(x / 6 + 0.5, 0, 1); }},
      {"Identity", [](T x) { return x; }},
      {"IsNaN", IsNan},
      {"Log", Log},
      {"Mish", [](T x) { return x * Tanh(Softplus(x)); }},
      {"Neg", [](T x) { return -x; }},
      {"Not", LogicalNot},
      {"Reciprocal", [](T x) { return 1 / x; }},
      {"Relu", Relu},
      {"Round", Round},
      {"Sigmoid", Sigmoid},
      {"Sign", Sign},
      {"Sin", Sin},
      {"Sinh", [](T x) { return (Expm1(x) - Expm1(-x)) / 2; }},
      {"Softplus", Softplus},
      {"Softsign", [](T x) { return x / (1 + Abs(x)); }},
      {"Sqrt", Sqrt},
      {"Tan", [](T x) { return Sin(x) / Cos(x); }},
      {"Tanh", Tanh}};
  for (const auto& [name, function] : functions)
    table.Add(name, [function](const OnnxCall& c) { return function(c[0]); });
}

// Some of these take any number of operands.
void AddBinary(OnnxOperators& table) {
  using T = const Tensor&;
  const std::initializer_list<std::pair<const char*, BinaryFunction>> functions = {
      {"Add", [](T a, T b) { return a + b; }},
      {"And", LogicalAnd},
      {"Div", [](T a, T b) { return IsFloat(a.dtype()) ? a / b : TruncDivide(a, b); }},
      {"Equal", [](T a, T b) { return Equal(a, b); }},
      {"Greater", [](T a, T b) { return Less(b, a); }},
      {"GreaterOrEqual", [](T a, T b) { return LessEqual(b, a); }},
      {"Less", [](T a, T b) { return Less(a, b); }},
      {"LessOrEqual", [](T a, T b) { return LessEqual(a, b); }},
      {"Max", [](T a, T b) { return Maximum(a, b); }},
      {"Min", [](T a, T b) { return Minimum(a, b); }},
      {"Mul", [](T a, T b) { return a * b; }},
      {"Or", LogicalOr},
      {"PRelu", [](T a, T b) { return Where(Less(0, a), a, a * b); }},
      {"Pow", PowInTypeOfBase},
      {"Sub", [](T a, T b) { return a - b; }},
      {"Sum", [](T a, T b) { return a + b; }},
      {"Xor", [](T a, T b) { return NotEqual(a, b); }}};
  for (const auto& [name, function] : functions) {
    table.Add(name, [function](const OnnxCall& c) {
      Tensor result = c[0];
      for (int i = 1; i < c.node.input_size(); ++i) result = function(result, c[i]);
      return result;
    });
  }
}

Tensor Clip(const OnnxCall& c) {
  const auto bound = [&](int input, const char* name, double preset) {
    return c.Has(input) ? c[input] : Full({c[0].dtype(), {}}, c.Real(name, preset));
  };
  return Clamped(c[0], bound(1, "min", -INFINITY), bound(2, "max", INFINITY));
}

}  // namespace

void AddElementwiseOperators(OnnxOperators& table) {
  using C = const OnnxCall&;
  AddUnary(table);
  AddBinary(table);
  table.Add("Cast",
            [](C c) { return Cast(c[0], onnx::ComputedType(onnx::EncodingOfType(c.Int("to")))); });
  table.Add("CastLike", [](C c) { return Cast(c[0], c[1].dtype()); });
  table.Add("Celu", [](C c) { return Elu(c[0], c.Real("alpha", 1), 1 / c.Real("alpha", 1)); });
  table.Add("Clip", Clip);
  table.Add("Elu", [](C c) { return Elu(c[0], c.Real("alpha", 1)); });
  table.Add("Gelu", [](C c) {
    return (c.Choice("approximate", {"none", "tanh"}) == "tanh" ? GeluTanh : Gelu)(c[0]);
  });
  table.Add("HardSigmoid",
            [](C c) { return Clamped(c.Real("alpha", 0.2) * c[0] + c.Real("beta", 0.5), 0, 1); });
  table.Add("IsInf", [](C c) {
    return LogicalOr(Equal(c[0], c.Int("detect_positive", 1) != 0 ? INFINITY : NAN),
                     Equal(c[0], c.Int("detect_negative", 1) != 0 ? -INFINITY : NAN));
  });
  table.Add("LeakyRelu",
            [](C c) { return Where(Less(0, c[0]), c[0], c[0] * c.Real("alpha", 0.01)); });
  table.Add("Mean",
            [](C c) { return OnnxOperators::All().at("Sum").run(c)[0] / c.node.input_size(); });
  table.Add("Mod", [](C c) { return (c.Int("fmod", 0) != 0 ? Fmod : Remainder)(c[0], c[1]); });
  table.Add("Selu", [](C c) {
    return c.Real("gamma", 1.05070098735548) * Elu(c[0], c.Real("alpha", 1.67326324235437));
  });
  table.Add("Shrink", [](C c) {
    return Where(Less(c.Real("lambd", 0.5), Abs(c[0])), c[0] - Sign(c[0]) * c.Real("bias", 0), 0);
  });
  table.Add("Swish", [](C c) { return c[0] * Sigmoid(c.Real("alpha", 1) * c[0]); });
  table.Add("ThresholdedRelu", [](C c) { return Where(Less(c.Real("alpha", 1), c[0]), c[0], 0); });
  table.Add("Where", [](C c) { return Where(c[0], c[1], c[2]); });
}

}  // namespace lockstep
