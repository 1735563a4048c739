#include "engine/onnx_export/pointwise_nodes.h"

#include <limits>
#include <map>
#include <numbers>

#include "kernels/base/error.h"

namespace lockstep::onnx_export {
namespace {

std::string AddArithmetic(GraphBuilder& b, ExprOp op, DType dtype,
                          const std::vector<std::string>& in) {
  static const std::map<ExprOp, std::string> kOneForOne = {
      {ExprOp::kNeg, "Neg"},     {ExprOp::kAbs, "Abs"},
      {ExprOp::kExp, "Exp"},     {ExprOp::kLog, "Log"},
      {ExprOp::kSqrt, "Sqrt"},   {ExprOp::kTanh, "Tanh"},
      {ExprOp::kAdd, "Add"},     {ExprOp::kSigmoid, "Sigmoid"},
      {ExprOp::kSub, "Sub"},     {ExprOp::kMul, "Mul"},
      {ExprOp::kDiv, "Div"},     {ExprOp::kPow, "Pow"},
      {ExprOp::kMax, "Max"},     {ExprOp::kMin, "Min"},
      {ExprOp::kEqual, "Equal"}, {ExprOp::kLessEqual, "LessOrEqual"},
      {ExprOp::kLess, "Less"},   {ExprOp::kWhere, "Where"}};
  if (kOneForOne.contains(op)) return b.Add(kOneForOne.at(op), in);
  const std::string& x = in[0];
  const auto times = [&](const std::string& y, double factor) {
    return b.Add("Mul", {y, b.Scalar(dtype, factor)});
  };
  const auto one_plus = [&](const std::string& y) { return b.Add("Add", {y, b.Scalar(dtype, 1)}); };
  const auto gated = [&](const std::string& gate) {
    return times(b.Add("Mul", {x, one_plus(gate)}), 0.5);
  };
  switch (op) {
    case ExprOp::kRelu:
      return IsFloat(dtype) ? b.Add("Relu", in) : b.Add("Max", {x, b.Scalar(dtype, 0)});
    case ExprOp::kLog1p:
      return b.Add("Log", {one_plus(x)});
    case ExprOp::kGelu:
      return gated(b.Add("Erf", {b.Add("Div", {x, b.Scalar(dtype, std::numbers::sqrt2)})}));
    case ExprOp::kGeluTanh: {
      constexpr double kCubic = 0.044715;
      const std::string cube = b.Add("Pow", {x, b.Scalar(dtype, 3)});
      return gated(b.Add("Tanh", {times(b.Add("Add", {x, times(cube, kCubic)}),
                                        std::numbers::sqrt2 * std::numbers::inv_sqrtpi)}));
    }
    case ExprOp::kIsFinite:
      return b.Add("Less", {b.Cast(b.Add("Abs", in), DType::kF64),
                            b.Scalar(DType::kF64, std::numeric_limits<double>::infinity())});
    case ExprOp::kNotEqual:
      return b.Add("Not", {b.Add("Equal", in)});
    default:
      throw BadInput("ONNX has nothing for the op ", NameOf(op));
  }
}

}  // namespace

std::string AddPointwise(GraphBuilder& builder, const OpCall& call,
                         std::vector<std::string> operands) {
  const ExprOp op = call.op.pointwise.value_or(ExprOp::kCast);
  const DType result = call.outputs[0].dtype;
  if (op == ExprOp::kCast) return builder.Cast(operands[0], result);
  const DType given = call.inputs.back().dtype;
  const DType wide = ArithmeticType(given);
  if (wide == given) return AddArithmetic(builder, op, given, operands);
  for (size_t i = op == ExprOp::kWhere ? 1 : 0; i < operands.size(); ++i)
    operands[i] = builder.Cast(operands[i], wide);
  return builder.Cast(AddArithmetic(builder, op, wide, operands), result);
}

}  // namespace lockstep::onnx_export
