#include "kernels/testing/random_expr.h"

#include <algorithm>

namespace lockstep::kernel_testing {
namespace {

bool IsApproximated(ExprOp op) {
  if (op == ExprOp::kSqrt || op == ExprOp::kRelu) return false;
  return (op >= ExprOp::kExp && op <= ExprOp::kGeluTanhSlope) || op == ExprOp::kPow;
}

bool KeepsErrorsSmall(ExprOp op, int operand) {
  return op == ExprOp::kNeg || op == ExprOp::kAbs || op == ExprOp::kRelu || op == ExprOp::kMax ||
         op == ExprOp::kMin || (op == ExprOp::kWhere && operand > 0);
}

DType ResultType(Dice& dice, ExprOp op, DType widest_operand) {
  if (op == ExprOp::kCast) return dice.AnyType();
  if (op == ExprOp::kIsFinite || (op >= ExprOp::kEqual && op <= ExprOp::kLessEqual)) {
    return DType::kBool;
  }
  const bool fractional = IsApproximated(op) || op == ExprOp::kSqrt || op == ExprOp::kDiv;
  return fractional ? std::max(widest_operand, DType::kF32) : widest_operand;
}

void AddRandomOp(Dice& dice, int64_t leaves, RandomExpr& random) {
  const auto op = static_cast<ExprOp>(
      dice.Between(static_cast<int>(ExprOp::kCast), static_cast<int>(ExprOp::kWhere)));
  std::array<int, 3> operands = {};
  DType widest = DType::kBool;
  bool exact = !IsApproximated(op);
  for (int i = 0; i < Arity(op); ++i) {
    // Dividing by a computed zero would expose its sign, which devices need not agree on.
    const bool divides = (op == ExprOp::kDiv && i == 1) || (op == ExprOp::kPow && i == 0);
    const int64_t last = (divides ? leaves : std::ssize(random.exact)) - 1;
    do {
      operands[i] = static_cast<int>(dice.OneIn(3) ? last : dice.Between(0, last));
    } while (!random.exact[operands[i]] && !KeepsErrorsSmall(op, i));
    exact = exact && random.exact[operands[i]];
    if (op != ExprOp::kWhere || i > 0) {
      widest = std::max(widest, random.expr.code[operands[i]].dtype);
    }
  }
  random.expr.Add(op, ResultType(dice, op, widest), operands);
  random.exact.push_back(exact);
}

}  // namespace

RandomExpr MakeRandomExpr(Dice& dice, const std::vector<DType>& inputs, int64_t most_steps,
                          int64_t results) {
  RandomExpr random;
  Expr& expr = random.expr;
  for (size_t i = 0; i < inputs.size(); ++i) expr.Input(static_cast<int>(i), inputs[i]);
  for (int64_t left = dice.Between(inputs.empty() ? 1 : 0, 2); left > 0; --left) {
    const auto value = dice.Among<double>({0, 1, 2, 3, -1, 0.5, 0.1, -2.75});
    expr.Constant(value, value >= 0 && dice.OneIn(5) ? dice.AnyType() : DType::kF32);
  }
  const int64_t leaves = std::ssize(expr.code);
  random.exact.assign(leaves, true);
  for (int64_t left = dice.Between(0, most_steps); left > 0; --left) {
    AddRandomOp(dice, leaves, random);
  }
  const int64_t last = std::ssize(expr.code) - 1;
  for (int64_t i = 0; i < results; ++i) {
    expr.results.push_back(static_cast<int>(i == 0 ? last : dice.Between(0, last)));
  }
  return random;
}

}  // namespace lockstep::kernel_testing
