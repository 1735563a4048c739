// Sums and maxima of floats, kept in doubles so that their order hardly matters.

#if defined(LOCKSTEP_SIMD_FOLD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_FOLD_INL_H_
#undef LOCKSTEP_SIMD_FOLD_INL_H_
#else
#define LOCKSTEP_SIMD_FOLD_INL_H_
#endif

#include <array>

#include "kernels/cpu/simd/routines/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

using DoubleTag = hn::CappedTag<double, 8>;
using Doubles = hn::Vec<DoubleTag>;
inline constexpr DoubleTag kDoubles;
inline constexpr int64_t kDoubleLanes = hn::MaxLanes(kDoubles);

HWY_INLINE Doubles ReadAsDoubles(const float* from) {
  return hn::PromoteTo(kDoubles, hn::LoadU(hn::Rebind<float, DoubleTag>(), from));
}

template <kernel::Reduction kReduction>
HWY_INLINE Doubles Combine(Doubles a, Doubles b) {
  return kReduction == kernel::Reduction::kSum ? hn::Add(a, b) : Maximum(a, b);
}

template <kernel::Reduction kReduction>
HWY_INLINE double FoldRow(const float* values, int64_t count, double total) {
  // Four chains hide the latency of an addition.
  constexpr int64_t kBlock = 4 * kDoubleLanes;
  int64_t i = 0;
  if (count >= kBlock) {
    Doubles a = hn::Set(kDoubles, IdentityOf(kReduction));
    Doubles b = a;
    Doubles c = a;
    Doubles d = a;
    for (; i + kBlock <= count; i += kBlock) {
      a = Combine<kReduction>(a, ReadAsDoubles(values + i));
      b = Combine<kReduction>(b, ReadAsDoubles(values + i + kDoubleLanes));
      c = Combine<kReduction>(c, ReadAsDoubles(values + i + 2 * kDoubleLanes));
      d = Combine<kReduction>(d, ReadAsDoubles(values + i + 3 * kDoubleLanes));
    }
    std::array<double, kDoubleLanes> lanes{};
    hn::StoreU(Combine<kReduction>(Combine<kReduction>(a, b), Combine<kReduction>(c, d)), kDoubles,
               lanes.data());
    for (double lane : lanes) total = Fold(kReduction, total, lane);
  }
  for (; i < count; ++i) total = Fold(kReduction, total, values[i]);
  return total;
}

template <kernel::Reduction kReduction>
void FoldAlongRows(const float* values, int64_t rows, int64_t columns, double* totals,
                   int64_t row_step) {
  for (int64_t row = 0; row < rows; ++row, values += columns, totals += row_step) {
    *totals = FoldRow<kReduction>(values, columns, *totals);
  }
}

template <kernel::Reduction kReduction>
void FoldByColumn(const float* values, int64_t rows, int64_t columns, double* totals,
                  int64_t row_step) {
  for (int64_t row = 0; row < rows; ++row, values += columns, totals += row_step) {
    int64_t i = 0;
    HWY_UNROLL(4)
    for (; i + kDoubleLanes <= columns; i += kDoubleLanes) {
      hn::StoreU(Combine<kReduction>(hn::LoadU(kDoubles, totals + i), ReadAsDoubles(values + i)),
                 kDoubles, totals + i);
    }
    for (; i < columns; ++i) totals[i] = Fold(kReduction, totals[i], values[i]);
  }
}

inline FoldFunction FoldOf(kernel::Reduction reduction, bool along_rows) {
  using enum kernel::Reduction;
  if (along_rows) return reduction == kSum ? FoldAlongRows<kSum> : FoldAlongRows<kMax>;
  return reduction == kSum ? FoldByColumn<kSum> : FoldByColumn<kMax>;
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
