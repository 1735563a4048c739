// The steps of an expression, over arrays of floats.

#if defined(LOCKSTEP_SIMD_MAP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_MAP_INL_H_
#undef LOCKSTEP_SIMD_MAP_INL_H_
#else
#define LOCKSTEP_SIMD_MAP_INL_H_
#endif

#include <cstdint>

#include "kernels/cpu/simd/routines/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

HWY_INLINE Floats OneWhere(hn::Mask<FloatTag> mask) { return hn::IfThenElseZero(mask, Splat(1)); }

constexpr bool HasVectorForm(ExprOp op) { return op >= ExprOp::kCast && op != ExprOp::kPow; }

template <ExprOp kOp>
HWY_INLINE Floats Apply(Floats a, Floats b, Floats c) {
  using enum ExprOp;
  if constexpr (kOp == kCast) return a;
  if constexpr (kOp == kNeg) return hn::Neg(a);
  if constexpr (kOp == kAbs) return hn::Abs(a);
  if constexpr (kOp == kExp) return Exp(a);
  if constexpr (kOp == kLog) return Log(a);
  if constexpr (kOp == kLog1p) return Log1p(a);
  if constexpr (kOp == kSqrt) return hn::Sqrt(a);
  if constexpr (kOp == kTanh) return Tanh(a);
  if constexpr (kOp == kSigmoid) return Sigmoid(a);
  if constexpr (kOp == kRelu) return hn::IfThenZeroElse(hn::Lt(a, Splat(0)), a);
  if constexpr (kOp == kGelu) return Gelu(a);
  if constexpr (kOp == kGeluSlope) return GeluSlope(a);
  if constexpr (kOp == kGeluTanh) return GeluTanh(a);
  if constexpr (kOp == kGeluTanhSlope) return GeluTanhSlope(a);
  if constexpr (kOp == kIsFinite) return OneWhere(hn::IsFinite(a));
  if constexpr (kOp == kAdd) return hn::Add(a, b);
  if constexpr (kOp == kSub) return hn::Sub(a, b);
  if constexpr (kOp == kMul) return hn::Mul(a, b);
  if constexpr (kOp == kDiv) return hn::Div(a, b);
  if constexpr (kOp == kMax) return Maximum(a, b);
  if constexpr (kOp == kMin) return Minimum(a, b);
  if constexpr (kOp == kEqual) return OneWhere(hn::Eq(a, b));
  // On some instruction sets, Ne is false for NaN.
  if constexpr (kOp == kNotEqual) return OneWhere(hn::Not(hn::Eq(a, b)));
  if constexpr (kOp == kLess) return OneWhere(hn::Lt(a, b));
  if constexpr (kOp == kLessEqual) return OneWhere(hn::Le(a, b));
  if constexpr (kOp == kWhere) return hn::IfThenElse(hn::Eq(a, Splat(0)), c, b);
}

HWY_INLINE const float* FloatsAt(Lanes lanes, int64_t index) {
  return static_cast<const float*>(lanes.data) + (index & lanes.mask);
}

template <Floats (*kFunction)(Floats, Floats, Floats)>
void Map(Lanes a, Lanes b, Lanes c, void* out, int64_t count) {
  constexpr int64_t kBlock = 4 * kLanes;
  static_assert(kBlock <= kUniformLanes);
  auto* results = static_cast<float*>(out);
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    const float* x = FloatsAt(a, i);
    const float* y = FloatsAt(b, i);
    const float* z = FloatsAt(c, i);
    HWY_UNROLL(4)
    for (int64_t j = 0; j < kBlock; j += kLanes) {
      Write(kFunction(Read(x + j), Read(y + j), Read(z + j)), results + i + j);
    }
  }
  for (; i < count; i += kLanes) {
    const auto left = static_cast<size_t>(count - i);
    hn::StoreN(kFunction(hn::LoadN(kFloats, FloatsAt(a, i), left),
                         hn::LoadN(kFloats, FloatsAt(b, i), left),
                         hn::LoadN(kFloats, FloatsAt(c, i), left)),
               kFloats, results + i, left);
  }
}

template <int kOp = 0>
MapFunction MapOf(ExprOp op) {
  constexpr auto kCandidate = static_cast<ExprOp>(kOp);
  if constexpr (HasVectorForm(kCandidate)) {
    if (op == kCandidate) return Map<Apply<kCandidate>>;
  }
  if constexpr (kCandidate != ExprOp::kWhere) return MapOf<kOp + 1>(op);
  return nullptr;
}

template <ExprOp kFirst, ExprOp kSecond, bool kSwapped = false>
HWY_INLINE Floats ApplyPair(Floats a, Floats b, Floats c) {
  const Floats first = Apply<kFirst>(a, b, b);
  return kSwapped ? Apply<kSecond>(c, first, c) : Apply<kSecond>(first, c, c);
}

template <ExprOp kFirst>
MapFunction MapThenArithmetic(ExprOp second, bool swapped) {
  using enum ExprOp;
  if (second == kAdd) return Map<ApplyPair<kFirst, kAdd>>;
  if (second == kMul) return Map<ApplyPair<kFirst, kMul>>;
  if (second == kSub) {
    return swapped ? Map<ApplyPair<kFirst, kSub, true>> : Map<ApplyPair<kFirst, kSub>>;
  }
  if (second == kDiv) {
    return swapped ? Map<ApplyPair<kFirst, kDiv, true>> : Map<ApplyPair<kFirst, kDiv>>;
  }
  return nullptr;
}

// The pairs that optimizers, norms and the gradients of activations are made of.
inline MapFunction MapOfPair(ExprOp first, ExprOp second, bool swapped) {
  using enum ExprOp;
  if (first == kAdd) return MapThenArithmetic<kAdd>(second, swapped);
  if (first == kSub) return MapThenArithmetic<kSub>(second, swapped);
  if (first == kMul) return MapThenArithmetic<kMul>(second, swapped);
  if (first == kSqrt) return MapThenArithmetic<kSqrt>(second, swapped);
  if (first == kGeluSlope && second == kMul) return Map<ApplyPair<kGeluSlope, kMul>>;
  if (first == kGeluTanhSlope && second == kMul) return Map<ApplyPair<kGeluTanhSlope, kMul>>;
  return nullptr;
}

using IntTag = hn::RebindToSigned<FloatTag>;
using ByteTag = hn::Rebind<uint8_t, FloatTag>;

inline void BytesToFloats(Lanes a, Lanes /*b*/, Lanes /*c*/, void* out, int64_t count) {
  const auto* bytes = static_cast<const uint8_t*>(a.data);
  auto* floats = static_cast<float*>(out);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Write(hn::ConvertTo(kFloats, hn::PromoteTo(IntTag(), hn::LoadU(ByteTag(), bytes + i))),
          floats + i);
  }
  for (; i < count; ++i) floats[i] = bytes[i];
}

inline void FloatsToBytes(Lanes a, Lanes /*b*/, Lanes /*c*/, void* out, int64_t count) {
  auto* bytes = static_cast<uint8_t*>(out);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(ByteTag(), hn::ConvertTo(IntTag(), Read(FloatsAt(a, i)))), ByteTag(),
               bytes + i);
  }
  for (; i < count; ++i) bytes[i] = static_cast<uint8_t>(*FloatsAt(a, i));
}

using WordTag = hn::RebindToUnsigned<FloatTag>;
using HalfWordTag = hn::Rebind<uint16_t, FloatTag>;

// As BFloat16 rounds.
HWY_INLINE Floats RoundToBf16(Floats x, Floats /*b*/, Floats /*c*/) {
  const WordTag d;
  const auto bits = hn::BitCast(d, x);
  const auto half = hn::Add(hn::Set(d, 0x7FFF), hn::And(hn::ShiftRight<16>(bits), hn::Set(d, 1)));
  const Floats rounded = hn::BitCast(kFloats, hn::And(hn::Add(bits, half), hn::Set(d, 0xFFFF0000)));
  return hn::IfThenElse(hn::IsNaN(x), hn::BitCast(kFloats, hn::Set(d, 0x7FC00000)), rounded);
}

inline void Bf16ToFloats(Lanes a, Lanes /*b*/, Lanes /*c*/, void* out, int64_t count) {
  const auto* halves = static_cast<const uint16_t*>(a.data);
  auto* floats = static_cast<float*>(out);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto words = hn::PromoteTo(WordTag(), hn::LoadU(HalfWordTag(), halves + i));
    Write(hn::BitCast(kFloats, hn::ShiftLeft<16>(words)), floats + i);
  }
  for (; i < count; ++i) floats[i] = hwy::BitCastScalar<float>(uint32_t{halves[i]} << 16);
}

inline void FloatsToBf16(Lanes a, Lanes /*b*/, Lanes /*c*/, void* out, int64_t count) {
  const auto narrowed = [](Floats x) HWY_ATTR {
    return hn::TruncateTo(HalfWordTag(),
                          hn::ShiftRight<16>(hn::BitCast(WordTag(), RoundToBf16(x, x, x))));
  };
  auto* halves = static_cast<uint16_t*>(out);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    hn::StoreU(narrowed(Read(FloatsAt(a, i))), HalfWordTag(), halves + i);
  if (i < count) {
    hn::StoreN(narrowed(hn::LoadN(kFloats, FloatsAt(a, i), count - i)), HalfWordTag(), halves + i,
               count - i);
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
