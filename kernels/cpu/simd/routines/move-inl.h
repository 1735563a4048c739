// Moves of 4-byte elements that memcpy cannot do.

#if defined(LOCKSTEP_SIMD_MOVE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_SIMD_MOVE_INL_H_
#undef LOCKSTEP_SIMD_MOVE_INL_H_
#else
#define LOCKSTEP_SIMD_MOVE_INL_H_
#endif

#include <cstdint>
#include <cstring>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

HWY_INLINE void TransposeFourByFour(const uint32_t* from, int64_t from_stride, uint32_t* to,
                                    int64_t to_stride) {
  const hn::Full128<uint32_t> d;
  const auto row0 = hn::LoadU(d, from);
  const auto row1 = hn::LoadU(d, from + from_stride);
  const auto row2 = hn::LoadU(d, from + 2 * from_stride);
  const auto row3 = hn::LoadU(d, from + 3 * from_stride);
  const auto even_left = hn::InterleaveLower(d, row0, row2);
  const auto odd_left = hn::InterleaveLower(d, row1, row3);
  const auto even_right = hn::InterleaveUpper(d, row0, row2);
  const auto odd_right = hn::InterleaveUpper(d, row1, row3);
  hn::StoreU(hn::InterleaveLower(d, even_left, odd_left), d, to);
  hn::StoreU(hn::InterleaveUpper(d, even_left, odd_left), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, even_right, odd_right), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, even_right, odd_right), d, to + 3 * to_stride);
}

inline void Transpose(const void* from, int64_t from_stride, void* to, int64_t to_stride,
                      int64_t rows, int64_t columns) {
  const auto* source = static_cast<const uint32_t*>(from);
  auto* target = static_cast<uint32_t*>(to);
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  // The inner loop follows the rows that lie further apart and finishes their cache lines, since
  // they may all compete for one cache set.
  const bool follows_source = from_stride >= to_stride;
  const int64_t outer_end = follows_source ? whole_rows : whole_columns;
  const int64_t inner_end = follows_source ? whole_columns : whole_rows;
  const int64_t source_step = follows_source ? 1 : from_stride;
  const int64_t target_step = follows_source ? to_stride : 1;
  for (int64_t outer = 0; outer < outer_end; outer += 4) {
    const uint32_t* source_line = source + outer * (follows_source ? from_stride : 1);
    uint32_t* target_line = target + outer * (follows_source ? 1 : to_stride);
    for (int64_t inner = 0; inner < inner_end; inner += 4) {
      TransposeFourByFour(source_line + inner * source_step, from_stride,
                          target_line + inner * target_step, to_stride);
    }
  }
  for (int64_t row = whole_columns == columns ? whole_rows : 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      std::memcpy(target + column * to_stride + row, source + row * from_stride + column, 4);
    }
  }
}

inline void Repeat(const void* element, void* to, int64_t count) {
  const hn::CappedTag<uint32_t, 16> d;
  constexpr int64_t kStep = hn::MaxLanes(d);
  uint32_t bits = 0;
  std::memcpy(&bits, element, 4);
  auto* target = static_cast<uint32_t*>(to);
  int64_t i = 0;
  for (; i + kStep <= count; i += kStep) hn::StoreU(hn::Set(d, bits), d, target + i);
  for (; i < count; ++i) std::memcpy(target + i, &bits, 4);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
