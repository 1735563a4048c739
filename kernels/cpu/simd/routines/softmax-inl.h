// Softmax along an array, and down the columns of a panel.

#if defined(LOCKSTEP_SIMD_SOFTMAX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_SOFTMAX_INL_H_
#undef LOCKSTEP_SIMD_SOFTMAX_INL_H_
#else
#define LOCKSTEP_SIMD_SOFTMAX_INL_H_
#endif

#include <algorithm>

#include "kernels/cpu/simd/routines/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

// exp(x - shift). A weight under 1e-26 is dropped: it cannot change a sum that holds a weight near
// 1, and its products with small gradients would be denormal, which is slow on many processors.
HWY_INLINE Floats Weight(Floats x, Floats shift) { return ExpAbove(-60, hn::Sub(x, shift)); }

// It need not keep NaN, because a NaN's own weight is NaN.
HWY_INLINE float Largest(const float* x, int64_t count) {
  Floats even = Splat(-kInfinity);
  Floats odd = even;
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    even = hn::Max(even, Read(x + i));
    odd = hn::Max(odd, Read(x + i + kLanes));
  }
  float largest = hn::ReduceMax(kFloats, hn::Max(even, odd));
  for (; i < count; ++i) largest = std::max(largest, x[i]);
  return largest;
}

inline ExpSum SumOfExp(const float* x, int64_t count) {
  constexpr int64_t kBlock = 32 * kLanes;  // Longer sums in float would lose digits.
  ExpSum result = {.maximum = Largest(x, count)};
  const Floats shift = Splat(result.maximum);
  for (int64_t i = 0; i < count;) {
    const int64_t end = std::min(i + kBlock, count);
    Floats sum = Splat(0);
    for (; i + kLanes <= end; i += kLanes) sum = hn::Add(sum, Weight(Read(x + i), shift));
    if (i < end) {
      const Floats rest = hn::LoadNOr(Splat(-kInfinity), kFloats, x + i, end - i);
      sum = hn::Add(sum, Weight(rest, shift));
      i = end;
    }
    result.sum += hn::ReduceSum(kFloats, sum);
  }
  return result;
}

inline void ScaledSoftmax(const float* x, float log_sum, float scale, float* out, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Write(hn::Mul(Weight(Read(x + i), Splat(log_sum)), Splat(scale)), out + i);
  }
  const Floats rest = hn::LoadN(kFloats, x + i, count - i);
  hn::StoreN(hn::Mul(Weight(rest, Splat(log_sum)), Splat(scale)), kFloats, out + i, count - i);
}

inline void PanelSoftmax(float* scores, int64_t rows, float* log_sums) {
  const int64_t end = rows * kPanelWidth;
  for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
    Floats largest = Splat(-kInfinity);
    for (int64_t i = column; i < end; i += kPanelWidth)
      largest = hn::Max(largest, Read(scores + i));
    Floats sum = Splat(0);
    for (int64_t i = column; i < end; i += kPanelWidth) {
      const Floats weight = Weight(Read(scores + i), largest);
      Write(weight, scores + i);
      sum = hn::Add(sum, weight);
    }
    const Floats inverse = hn::Div(Splat(1), sum);
    for (int64_t i = column; i < end; i += kPanelWidth) {
      Write(hn::Mul(Read(scores + i), inverse), scores + i);
    }
    Write(hn::Add(largest, Log(sum)), log_sums + column);
  }
}

inline void PanelSoftmaxGrad(float* scores, float* grads, int64_t rows, const float* log_sums,
                             const float* means) {
  for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
    const Floats log_sum = Read(log_sums + column);
    const Floats mean = Read(means + column);
    for (int64_t i = column; i < rows * kPanelWidth; i += kPanelWidth) {
      const Floats weight = Weight(Read(scores + i), log_sum);
      Write(weight, scores + i);
      Write(hn::Mul(weight, hn::Sub(Read(grads + i), mean)), grads + i);
    }
  }
}

inline void PanelDot(const float* a, const float* b, int64_t rows, float* dots) {
  for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
    Floats sum = Splat(0);
    for (int64_t i = column; i < rows * kPanelWidth; i += kPanelWidth) {
      sum = hn::MulAdd(Read(a + i), Read(b + i), sum);
    }
    Write(sum, dots + column);
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
