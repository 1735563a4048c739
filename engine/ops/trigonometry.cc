// Written with other ops, so that devices need no kernel for them, and in the operand's own type,
// since not every device has f64.
#include "engine/ops/trigonometry.h"

#include <numbers>

#include "engine/ops/definition.h"

namespace lockstep {
namespace {

// Adding this much leaves no room for a fraction. |x| must be under a third of it.
Tensor NearestWhole(const Tensor& x) {
  const double shift = x.dtype() == DType::kF64 ? 0x1.8p52 : 0x1.8p23;
  return StopGradient(x + shift - shift);
}

struct QuarterTurns {
  Tensor whole;  // Less some multiple of 4.
  Tensor angle;  // What is left, within about pi/4 of 0.
};

// Cody and Waite's reduction. The count of quarter turns comes in two parts of 12 bits, and pi/2 in
// three such parts and a tail, so that in f32 only the tail's products and the last step round.
QuarterTurns InQuarterTurns(const Tensor& x) {
  constexpr double kFirst = 0xc91p-11;
  constexpr double kSecond = -0x25p-23;
  constexpr double kThird = -0x5dep-35;
  constexpr double kTail =
      (std::numbers::pi / 2 - kFirst - kSecond - kThird) + 6.123233995736766e-17;
  constexpr double kPerRadian = 2 * std::numbers::inv_pi;
  const Tensor many = NearestWhole(x * (kPerRadian / 4096)) * 4096;
  const Tensor rest = x - many * kFirst - many * kSecond;
  const Tensor few = NearestWhole((rest - many * kThird) * kPerRadian);
  const Tensor angle =
      rest - few * kFirst - many * kThird - few * kSecond - (many * kTail + few * (kThird + kTail));
  // The series would overflow on what is left of an x that is too large.
  return {few, Minimum(Maximum(angle, -1), 1)};
}

// The Taylor series of sin(x)/x for an odd `last_power`, or of cos(x) for an even one, less its 1.
Tensor SeriesAfterOne(const Tensor& square, int last_power) {
  Tensor series = square * (-1.0 / (last_power * (last_power - 1)));
  for (int power = last_power - 2; power > 1; power -= 2)
    series = (1 + series) * square * (-1.0 / (power * (power - 1)));
  return series;
}

Tensor ShiftedSine(const Tensor& x, int quarter_turns) {
  const auto [whole, angle] = InQuarterTurns(x);
  const Tensor square = Square(angle);
  const int last_power = x.dtype() == DType::kF64 ? 17 : 9;
  const Tensor sine = angle + angle * SeriesAfterOne(square, last_power);
  const Tensor cosine = 1 + SeriesAfterOne(square, last_power + 1);
  const Tensor turns = whole + quarter_turns;
  const Tensor quadrant = turns - 4 * NearestWhole(turns * 0.25);  // From -2 to 2.
  const Tensor size = Where(Equal(Abs(quadrant), 1), cosine, sine);
  return Where(Less(Abs(quadrant - 0.5), 1), size, -size);
}

// Ops of their own, so that mixed precision does not round their steps.
template <int kQuarterTurns>
const OpDef& Wave(std::string_view name, Tensors (*gradient)(const GradientArgs&)) noexcept {
  return RegisterOp({
      .name = name,
      .infer =
          [](const OpCall& call) {
            Expect(call, call.inputs[0].dtype >= DType::kF32, "f32 or f64");
            return call.inputs;
          },
      .gradient = gradient,
      .sharding = [](const OpCall& call) { return AlignedDims(call); },
      .composed = [](const Tensors& in, const Attributes&) -> Tensors {
        return {ShiftedSine(in[0], kQuarterTurns)};
      },
  });
}

const OpDef& kSin = Wave<0>(
    "sin", [](const GradientArgs& g) -> Tensors { return {g.output_grad * Cos(g.inputs[0])}; });
const OpDef& kCos = Wave<1>(
    "cos", [](const GradientArgs& g) -> Tensors { return {-g.output_grad * Sin(g.inputs[0])}; });

}  // namespace

Tensor SineOfSmallAngle(const Tensor& x) {
  const Tensor square = Square(x);
  Tensor series = Full(x.type(), 1);
  for (int power = 13; power > 1; power -= 2) series = 1 - series * square / (power * (power - 1));
  return x * series;
}

Tensor Sin(const Tensor& x) { return Apply(kSin, {Cast(x, std::max(x.dtype(), DType::kF32))})[0]; }
Tensor Cos(const Tensor& x) { return Apply(kCos, {Cast(x, std::max(x.dtype(), DType::kF32))})[0]; }

}  // namespace lockstep
