// Written with other ops, so that devices need no kernel for them.
#include "engine/ops/trigonometry.h"

#include <numbers>

#include "engine/ops/ops.h"

namespace lockstep {
namespace {

// sin(pi·x), for an f64 x, so that taking off whole half turns loses nothing that f32 would show.
Tensor SineOfHalfTurns(const Tensor& x, DType dtype) {
  const auto truncated = [](const Tensor& y) { return Cast(Cast(y, DType::kI64), DType::kF64); };
  const Tensor nearest = StopGradient(truncated(x + Where(Less(x, 0), -0.5, 0.5)));
  const Tensor is_odd = NotEqual(truncated(nearest / 2) * 2, nearest);
  const Tensor sine = SineOfSmallAngle((x - nearest) * std::numbers::pi);
  return Cast(Where(is_odd, -sine, sine), std::max(dtype, DType::kF32));
}

}  // namespace

Tensor SineOfSmallAngle(const Tensor& x) {
  const Tensor square = Square(x);
  Tensor series = Full(x.type(), 1);
  for (int power = 13; power > 1; power -= 2) series = 1 - series * square / (power * (power - 1));
  return x * series;
}

Tensor Sin(const Tensor& x) {
  return SineOfHalfTurns(Cast(x, DType::kF64) / std::numbers::pi, x.dtype());
}

Tensor Cos(const Tensor& x) {
  return SineOfHalfTurns(Cast(x, DType::kF64) / std::numbers::pi + 0.5, x.dtype());
}

}  // namespace lockstep
