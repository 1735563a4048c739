#include "engine/ops/composed.h"

#include <numbers>
#include <numeric>

#include "engine/ops/definition.h"
#include "engine/ops/indexing.h"

namespace lockstep {
namespace {

// It turns the order of the values around, and is its own inverse.
Tensor Mirrored(const Tensor& x) {
  if (x.dtype() == DType::kBool) return LogicalNot(x);
  if (x.dtype() == DType::kU8) return UINT8_MAX - x;
  return IsFloat(x.dtype()) ? -x : -1 - x;
}

struct Division {
  Tensor quotient;  // Rounded toward 0.
  Tensor remainder;
};

// Long division in i64, since not every device has f64. Each round takes off an estimate in f32
// that is just too small, which settles 19 more bits. Dividing by 0 saturates.
Division DivideIntegers(const Tensor& a, const Tensor& b) {
  const Tensor divisor = Cast(b, DType::kI64);
  const Tensor rough_divisor = Cast(b, DType::kF32) * (1 + 0x1p-20);
  const auto estimate = [&](const Tensor& x) {
    return Cast(Cast(x, DType::kF32) / rough_divisor, DType::kI64);
  };
  const Tensor first = estimate(a);
  Division result = {first, Cast(a, DType::kI64) - first * divisor};
  const auto take = [&](const Tensor& part) {
    result = {result.quotient + part, result.remainder - part * divisor};
  };
  for (int bits = 19; bits < std::min<int64_t>(8 * SizeOf(a.dtype()), 53); bits += 19)
    take(estimate(result.remainder));
  const Tensor is_negative = NotEqual(Less(result.remainder, 0), Less(divisor, 0));
  take(Where(Less(Abs(result.remainder), Abs(divisor)), 0, Where(is_negative, -1, 1)));
  return {Where(Equal(divisor, 0), first, result.quotient), result.remainder};
}

Tensor HaveOppositeSigns(const Tensor& remainder, const Tensor& divisor) {
  return NotEqual(remainder, 0) * NotEqual(Less(remainder, 0), Less(divisor, 0));
}

// An op of its own, so that it has an exact gradient and GELU can be recognized. GELU's kernel has
// the normal distribution in it, but near 0 only the series keeps the relative error small.
const OpDef& kErf = RegisterOp({
    .name = "erf",
    .infer =
        [](const OpCall& call) {
          Expect(call, IsFloat(call.inputs[0].dtype), "floats");
          return call.inputs;
        },
    .gradient = [](const GradientArgs& g) -> Tensors {
      return {g.output_grad * (2 * std::numbers::inv_sqrtpi) * Exp(-Square(g.inputs[0]))};
    },
    .sharding = [](const OpCall& call) { return AlignedDims(call); },
    .composed = [](const Tensors& in, const Attributes&) -> Tensors {
      const Tensor is_small = Less(Abs(in[0]), 0.5);
      const Tensor small = Where(is_small, in[0], 0);
      const Tensor square = Square(small);
      Tensor series = Full(small.type(), 0);
      for (int n = small.dtype() == DType::kF64 ? 11 : 6; n >= 0; --n)
        series = 1.0 / (2 * n + 1) - series * square / (n + 1);
      const Tensor large = Where(is_small, 1, Minimum(Maximum(in[0], -8), 8)) * std::numbers::sqrt2;
      return {Where(is_small, small * series * (2 * std::numbers::inv_sqrtpi),
                    2 * Gelu(large) / large - 1)};
    },
});

}  // namespace

Tensor Trunc(const Tensor& x) {
  if (!IsFloat(x.dtype())) return x;
  const Tensor whole = Cast(Cast(x, DType::kI64), x.dtype());
  return Where(Less(Abs(x), 0x1p52), whole, StopGradient(x));
}

Tensor Floor(const Tensor& x) {
  if (!IsFloat(x.dtype())) return x;
  const Tensor whole = Trunc(x);
  return whole - Less(x, whole);
}

Tensor Ceil(const Tensor& x) { return IsFloat(x.dtype()) ? -Floor(-x) : x; }

Tensor Round(const Tensor& x) {
  if (!IsFloat(x.dtype())) return x;
  const Tensor below = Floor(x);
  const Tensor is_odd = NotEqual(Trunc(below / 2) * 2, below);
  return below + Where(Equal(x - below, 0.5), is_odd, Less(0.5, x - below));
}

Tensor Sign(const Tensor& x) {
  const Tensor sign = Cast(Less(0, x), x.dtype()) - Less(x, 0);
  return IsFloat(x.dtype()) ? Where(IsNan(x), StopGradient(x), sign) : sign;
}

Tensor FloorDivide(const Tensor& a, const Tensor& b) {
  const DType dtype = std::max(a.dtype(), b.dtype());
  if (IsFloat(dtype)) return Cast(Floor(a / b), dtype);
  const auto [quotient, remainder] = DivideIntegers(a, b);
  return Cast(quotient - HaveOppositeSigns(remainder, b) * NotEqual(b, 0), dtype);
}

Tensor TruncDivide(const Tensor& a, const Tensor& b) {
  const DType dtype = std::max(a.dtype(), b.dtype());
  return Cast(IsFloat(dtype) ? Trunc(a / b) : DivideIntegers(a, b).quotient, dtype);
}

Tensor Remainder(const Tensor& a, const Tensor& b) {
  const Tensor left = Fmod(a, b);
  return Where(HaveOppositeSigns(left, b), left + b, left);
}

// The quotient by an infinity is 0, and must not be multiplied by it.
Tensor Fmod(const Tensor& a, const Tensor& b) {
  const Tensor quotient = TruncDivide(a, b);
  return a - quotient * Where(Equal(quotient, 0), 0, b);
}

// By squaring. Past the 63rd power only 0, 1 and -1 still fit, so only its parity then counts.
Tensor IntegerPow(const Tensor& base, const Tensor& exponent) {
  const Tensor wide = Cast(base, DType::kI64);
  const Tensor size = Abs(Cast(exponent, DType::kI64));
  Tensor left = Where(Less(size, 64), size, 64 + Fmod(size, Full({DType::kI64, {}}, 2)));
  Tensor power = Full({DType::kI64, {}}, 1);
  for (int bit = 64; bit > 0; bit /= 2) {
    const Tensor has = LessEqual(bit, left);
    left = Where(has, left - bit, left);
    power = Square(power) * Where(has, wide, 1);
  }
  return Where(Less(exponent, 0) * NotEqual(Abs(wide), 1), 0, power);
}

Tensor Erf(const Tensor& x) { return Apply(kErf, {AsReal(x)})[0]; }

// e^x - 1 = tanh(x/2) (e^x + 1), which subtracts nothing.
Tensor Expm1(const Tensor& x) { return Tanh(AsReal(x) / 2) * (Exp(x) + 1); }

Tensor Softplus(const Tensor& x) {
  const Tensor is_positive = Less(0, x);
  return Where(is_positive, x, 0) + Log1p(Exp(Where(is_positive, -AsReal(x), x)));
}

Tensor IsNan(const Tensor& x) { return NotEqual(x, x); }
Tensor LogicalNot(const Tensor& x) { return Equal(x, 0); }

Tensor LogicalAnd(const Tensor& a, const Tensor& b) {
  return Minimum(Cast(a, DType::kBool), Cast(b, DType::kBool));
}

Tensor LogicalOr(const Tensor& a, const Tensor& b) {
  return Maximum(Cast(a, DType::kBool), Cast(b, DType::kBool));
}

Tensor Min(const Tensor& x, const Axes& axes, KeepAxes keep) {
  return Mirrored(Max(Mirrored(x), axes, keep));
}

// By halving, which also gives a factor of 0 its gradient.
Tensor Prod(const Tensor& x, const Axes& axes, KeepAxes keep) {
  Tensor product = Cast(x, std::max(x.dtype(), DType::kI64));
  for (int64_t axis : axes) {
    while (product.size(axis) != 1) {
      const int64_t half = std::max<int64_t>((product.size(axis) + 1) / 2, 1);
      const Tensors halves =
          Split(Pad(product, axis, 0, 2 * half - product.size(axis), PadMode::kConstant, 1), axis,
                {half, half});
      product = halves[0] * halves[1];
    }
  }
  return Sum(product, axes, keep);
}

Tensor LogSumExp(const Tensor& x, const Axes& axes, KeepAxes keep) {
  const Tensor largest = StopGradient(Max(AsReal(x), axes, KeepAxes::kYes));
  const Tensor shift = Where(IsFinite(largest), largest, 0);
  const Tensor sum = Sum(Exp(x - shift), axes, keep);
  return Log(sum) + Reshape(shift, sum.shape());
}

Tensor ArgMin(const Tensor& x, int64_t axis) { return ArgMax(Mirrored(x), axis); }

Tensor Softmax(const Tensor& x, int64_t axis) {
  return MoveAxis(Softmax(MoveAxis(x, axis, -1)), -1, axis);
}

Tensor LogSoftmax(const Tensor& x, int64_t axis) {
  const Tensor shifted = x - StopGradient(Max(x, {axis}, KeepAxes::kYes));
  // The largest's 1 is kept out of the sum, which would lose the terms that are far below it.
  const Tensor is_largest = Cast(Equal(shifted, 0), shifted.dtype());
  const Tensor ties = Sum(is_largest, {axis}, KeepAxes::kYes) - 1;
  return shifted - Log1p(Sum(Exp(shifted) - is_largest, {axis}, KeepAxes::kYes) + ties);
}

Tensor Standardize(const Tensor& x, const Axes& axes, double epsilon) {
  const Tensor centered = x - Mean(x, axes, KeepAxes::kYes);
  return centered / Sqrt(Mean(Square(centered), axes, KeepAxes::kYes) + epsilon);
}

Tensor AsReal(const Tensor& x) { return Cast(x, std::max(x.dtype(), DType::kF32)); }

Axes AxesBetween(int64_t first, int64_t end) {
  Axes axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

}  // namespace lockstep
