// Functions of a vector of floats. Each keeps NaN, and treats every lane alike.

#if defined(LOCKSTEP_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_MATH_INL_H_
#undef LOCKSTEP_SIMD_MATH_INL_H_
#else
#define LOCKSTEP_SIMD_MATH_INL_H_
#endif

#include <limits>
#include <numbers>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"
#include "kernels/cpu/simd/routines.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, 16>;
using Floats = hn::Vec<FloatTag>;
inline constexpr FloatTag kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr int64_t kPanelWidth = 2 * kLanes;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Floats Splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats Read(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void Write(Floats value, float* to) { hn::StoreU(value, kFloats, to); }

// Coefficients go from the constant term up.
template <typename... Higher>
HWY_INLINE Floats Polynomial(Floats x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Splat(constant);
  } else {
    return hn::MulAdd(Polynomial(x, higher...), x, Splat(constant));
  }
}

// exp(x), but 0 below `floor`. The power of two goes straight into the exponent's bits, so nothing
// underflows, which is slow on many processors.
HWY_INLINE Floats ExpAbove(float floor, Floats x) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  constexpr float kLn2High = 0x1.62e4p-1F;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  constexpr float kOverflow = 88.72284F;
  const hn::RebindToUnsigned<FloatTag> bits;

  const Floats rounded = hn::MulAdd(x, Splat(std::numbers::log2e_v<float>), Splat(kRounder));
  const Floats power = hn::Sub(rounded, Splat(kRounder));
  const Floats rest =
      hn::NegMulAdd(power, Splat(kLn2Low), hn::NegMulAdd(power, Splat(kLn2High), x));
  // Interpolates exp at the Chebyshev points of [-ln 2 / 2, ln 2 / 2].
  const Floats mantissa = Polynomial(rest, 1.0F, 1.0F, 0.5F, 0.166665769F, 0.0416665545F,
                                     0.00836319488F, 0.00139262034F);
  const Floats result = hn::BitCast(
      kFloats, hn::Add(hn::BitCast(bits, mantissa), hn::ShiftLeft<23>(hn::BitCast(bits, rounded))));
  return hn::IfThenElse(hn::Lt(x, Splat(kOverflow)),
                        hn::IfThenZeroElse(hn::Lt(x, Splat(floor)), result),
                        hn::Add(x, Splat(kInfinity)));
}

// Results that would be denormal are 0.
HWY_INLINE Floats Exp(Floats x) { return ExpAbove(-87.3365F, x); }

// Highway's logarithms cover only finite numbers above their pole.
HWY_INLINE Floats WithLogarithmEdges(Floats x, float pole, Floats inside) {
  Floats result = hn::IfThenElse(hn::Lt(x, Splat(kInfinity)), inside, x);
  result = hn::IfThenElse(hn::Eq(x, Splat(pole)), Splat(-kInfinity), result);
  return hn::IfThenElse(hn::Lt(x, Splat(pole)), hn::NaN(kFloats), result);
}

HWY_INLINE Floats Log(Floats x) { return WithLogarithmEdges(x, 0, hn::Log(kFloats, x)); }
HWY_INLINE Floats Log1p(Floats x) { return WithLogarithmEdges(x, -1, hn::Log1p(kFloats, x)); }
HWY_INLINE Floats Tanh(Floats x) { return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(kFloats, x)); }
HWY_INLINE Floats Sigmoid(Floats x) {
  return hn::Div(Splat(1), hn::Add(Splat(1), Exp(hn::Neg(x))));
}

// exp(-x²/2), cut off early enough that its products below stay normal numbers.
HWY_INLINE Floats Bell(Floats x) { return ExpAbove(-80, hn::Mul(hn::Mul(x, Splat(-0.5F)), x)); }

// The tail beyond |x| is the bell times a slowly varying factor, which is interpolated at
// Chebyshev points in t. Unlike 1 + erf, that keeps small probabilities accurate.
HWY_INLINE Floats NormalCdf(Floats x, Floats bell) {
  const Floats t = hn::Div(Splat(1), hn::MulAdd(hn::Abs(x), Splat(0.3125F), Splat(1)));
  const Floats factor = Polynomial(t, 0.124662446F, 0.124902165F, 0.109683214F, 0.105339999F,
                                   -0.00433711863F, 0.140069542F, -0.135583031F, 0.0352628738F);
  const Floats tail = hn::Mul(hn::Mul(bell, t), factor);
  return hn::IfThenElse(hn::Lt(x, Splat(0)), tail, hn::Sub(Splat(1), tail));
}

inline constexpr double kSqrtTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

HWY_INLINE Floats Gelu(Floats x) { return hn::Mul(x, NormalCdf(x, Bell(x))); }

HWY_INLINE Floats GeluSlope(Floats x) {
  const Floats bell = Bell(x);
  const Floats density = hn::Mul(bell, Splat(static_cast<float>(kSqrtTwoOverPi / 2)));
  return hn::MulAdd(x, density, NormalCdf(x, bell));
}

// GPT-2's GELU is x · sigmoid(linear · x + cubic · x³).
inline constexpr auto kGeluLinear = static_cast<float>(2 * kSqrtTwoOverPi);
inline constexpr auto kGeluCubic = static_cast<float>(2 * kSqrtTwoOverPi * 0.044715);

HWY_INLINE Floats GeluOddsAgainst(Floats x) {
  return ExpAbove(-80, hn::Mul(x, Polynomial(hn::Mul(x, x), -kGeluLinear, -kGeluCubic)));
}

HWY_INLINE Floats GeluTanh(Floats x) { return hn::Div(x, hn::Add(Splat(1), GeluOddsAgainst(x))); }

HWY_INLINE Floats GeluTanhSlope(Floats x) {
  const Floats odds = GeluOddsAgainst(x);
  const Floats gate = hn::Div(Splat(1), hn::Add(Splat(1), odds));
  // 1 - gate cancels on the right, and the odds overflow on the left.
  const Floats shut =
      hn::IfThenElse(hn::Gt(x, Splat(0)), hn::Mul(odds, gate), hn::Sub(Splat(1), gate));
  // This is 0 for a huge x, so it comes before the factors that would overflow.
  const Floats bump = hn::Mul(hn::Mul(gate, x), shut);
  return hn::MulAdd(hn::Mul(hn::Mul(bump, x), x), Splat(3 * kGeluCubic),
                    hn::MulAdd(bump, Splat(kGeluLinear), gate));
}

// NaN if either is.
template <typename V>
HWY_INLINE V Maximum(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}

HWY_INLINE Floats Minimum(Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
