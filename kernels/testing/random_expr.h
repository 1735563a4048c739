#pragma once

#include <vector>

#include "kernels/expr.h"
#include "kernels/testing/dice.h"

namespace lockstep::kernel_testing {

struct RandomExpr {
  Expr expr;
  std::vector<bool> exact;  // For each instruction: whether every device must give the same value.
};

// Up to `most_steps` ops of any kind over inputs of these types. An approximated value, such as an
// exponential, never reaches an op that could magnify its error.
RandomExpr MakeRandomExpr(Dice& dice, const std::vector<DType>& inputs, int64_t most_steps,
                          int64_t results);

}  // namespace lockstep::kernel_testing
