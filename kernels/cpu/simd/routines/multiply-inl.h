// Products of matrices that are small enough to stay in cache.

#if defined(LOCKSTEP_SIMD_MULTIPLY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_MULTIPLY_INL_H_
#undef LOCKSTEP_SIMD_MULTIPLY_INL_H_
#else
#define LOCKSTEP_SIMD_MULTIPLY_INL_H_
#endif

#include <array>

#include "kernels/cpu/simd/routines/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

// kRows rows of one panel of c, summed in registers. Six rows of two vectors, with the three
// vectors that feed them, fill AVX2's sixteen registers and need only 8 loads for 12 FMAs.
template <int kRows>
HWY_INLINE void MultiplyTile(const MatrixProduct& product, int64_t row, int64_t column) {
  std::array<Floats, kRows> left;
  std::array<Floats, kRows> right;
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) left[r] = right[r] = Splat(0);

  const float* a = product.a + row * product.a_row_stride;
  const float* b = product.b + column;
  for (int64_t k = product.depth; k > 0; --k, a += product.a_depth_stride, b += product.stride) {
    const Floats b_left = Read(b);
    const Floats b_right = Read(b + kLanes);
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      const Floats factor = Splat(a[r * product.a_row_stride]);
      left[r] = hn::MulAdd(factor, b_left, left[r]);
      right[r] = hn::MulAdd(factor, b_right, right[r]);
    }
  }

  const Floats scale = Splat(product.scale);
  const int64_t c_stride = product.stride;
  float* c = product.c + row * c_stride + column;
  if (product.accumulate) {
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r, c += c_stride) {
      Write(hn::MulAdd(left[r], scale, Read(c)), c);
      Write(hn::MulAdd(right[r], scale, Read(c + kLanes)), c + kLanes);
    }
  } else {
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r, c += c_stride) {
      Write(hn::Mul(left[r], scale), c);
      Write(hn::Mul(right[r], scale), c + kLanes);
    }
  }
}

template <int kRows>
HWY_NOINLINE void MultiplyRows(const MatrixProduct& product, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; row += kRows) {
    if (product.lookahead != nullptr) product.lookahead->Fetch(2 * kRows);
    for (int64_t column = 0; column < product.columns; column += kPanelWidth) {
      MultiplyTile<kRows>(product, row, column);
    }
  }
}

inline void Multiply(const MatrixProduct& product) {
  // Under four rows, FMAs wait for each other. So 6 + 2 rows go as 4 + 4.
  int64_t sixes_end = product.rows / 6 * 6;
  if (sixes_end > 0 && (product.rows - sixes_end) / 2 == 1) sixes_end -= 6;
  const int64_t fours_end = sixes_end + (product.rows - sixes_end) / 4 * 4;
  MultiplyRows<6>(product, 0, sixes_end);
  MultiplyRows<4>(product, sixes_end, fours_end);
  MultiplyRows<1>(product, fours_end, product.rows);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
