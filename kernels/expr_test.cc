#include "kernels/expr.h"

#include <gtest/gtest.h>

#include <cmath>

#include "kernels/base/error.h"
#include "kernels/testing/random_expr.h"

namespace lockstep {
namespace {

TEST(Expr, TextReadsBackToTheSameExpression) {
  kernel_testing::Dice dice(0);
  for (int round = 0; round < 200; ++round) {
    Expr expr = MakeRandomExpr(dice, {dice.AnyType(), dice.AnyType()}, 10, 2).expr;
    expr.Constant(dice.Uniform(-1, 1) * dice.Among({1.0, 1e-300, HUGE_VAL}), DType::kF64);
    ASSERT_EQ(ParseExpr(ToString(expr)), expr) << ToString(expr);
  }
}

TEST(Expr, MalformedTextIsRefused) {
  for (const char* text : {"sine.f32 0", "input.f16 0", "input.f32", "constant.f32 x", "neg.f32 0",
                           "input.f32 0; add.f32 0", "input.f32 0; return 1"}) {
    EXPECT_THROW(ParseExpr(text), Error) << text;
  }
}

TEST(Expr, SlopesAreTheDerivativesOfTheirActivations) {
  constexpr double kStep = 1e-6;
  for (const auto& [op, slope] : {std::pair(ExprOp::kGelu, ExprOp::kGeluSlope),
                                  std::pair(ExprOp::kGeluTanh, ExprOp::kGeluTanhSlope)}) {
    for (const double x : {-4.0, -0.7, 0.0, 0.3, 2.5}) {
      const double rise = Evaluate(op, x + kStep, 0, 0) - Evaluate(op, x - kStep, 0, 0);
      EXPECT_NEAR(Evaluate(slope, x, 0, 0), rise / (2 * kStep), 1e-8);
    }
  }
}

}  // namespace
}  // namespace lockstep
