#include "kernels/cpu/direct/max_pool.h"

#include <limits>

#include "kernels/cpu/highway_targets.h"
#include "kernels/cpu/simd/parallel_for.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/direct/max_pool.cc"
#include "hwy/foreach_target.h"
// Only after foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The part of one window that is not padding, in elements from the start of its image.
struct Patch {
  int64_t corner;
  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;

  int64_t At(int64_t row, int64_t column) const {
    return corner + row * row_step + column * column_step;
  }
};

template <typename D>
using Places = hn::Vec<hn::RebindToSigned<D>>;

// The first maximum in each lane, and its place in the patch, counted row by row.
template <typename D>
HWY_INLINE hn::Vec<D> Maximum(D d, const Patch& patch, const float* x, Places<D>& place) {
  const hn::RebindToSigned<D> integers;
  auto best = hn::Set(d, -std::numeric_limits<float>::infinity());
  place = hn::Zero(integers);
  int32_t count = 0;
  HWY_UNROLL(2)
  for (int64_t row = 0; row < patch.rows; ++row) {
    HWY_UNROLL(2)
    for (int64_t column = 0; column < patch.columns; ++column) {
      const auto value = hn::LoadU(d, x + patch.At(row, column));
      const auto stays = hn::Or(hn::Le(value, best), hn::IsNaN(best));
      best = hn::IfThenElse(stays, best, value);
      place = hn::IfThenElse(hn::RebindMask(integers, stays), place, hn::Set(integers, count++));
    }
  }
  return best;
}

struct TakeMaximum {
  template <typename D>
  HWY_INLINE void operator()(D d, const Patch& patch, int64_t out) const {
    Places<D> unused;
    hn::StoreU(Maximum(d, patch, x, unused), d, y + out);
  }

  const float* x;
  float* y;
};

struct RouteGradient {
  template <typename D>
  HWY_INLINE void operator()(D d, const Patch& patch, int64_t out) const {
    const hn::RebindToSigned<D> integers;
    Places<D> winner;
    Maximum(d, patch, x, winner);
    const auto gradient = hn::LoadU(d, dy + out);
    int32_t count = 0;
    HWY_UNROLL(2)
    for (int64_t row = 0; row < patch.rows; ++row) {
      HWY_UNROLL(2)
      for (int64_t column = 0; column < patch.columns; ++column) {
        float* total = dx + patch.At(row, column);
        const auto wins = hn::RebindMask(d, hn::Eq(winner, hn::Set(integers, count++)));
        hn::StoreU(hn::Add(hn::LoadU(d, total), hn::IfThenElseZero(wins, gradient)), d, total);
      }
    }
  }

  const float* dy;
  const float* x;
  float* dx;
};

template <typename Visitor>
HWY_INLINE void ForEachVector(Patch patch, int64_t out, Visitor visit) {
  const hn::ScalableTag<float> whole;
  const auto lanes = static_cast<int64_t>(hn::Lanes(whole));
  const int64_t end = out + patch.column_step;
  for (; out + lanes <= end; out += lanes, patch.corner += lanes) visit(whole, patch, out);
  for (; out < end; ++out, ++patch.corner) visit(hn::CappedTag<float, 1>(), patch, out);
}

// Visits (vector type, patch, offset in the row) across one row of outputs.
template <typename Visitor>
HWY_INLINE void ForEachInRow(const WindowedImages& images, int64_t row, Visitor visit) {
  const int64_t channels = images.channels;
  const int64_t in_row = images.in_row();
  const int64_t top = images.rows.Begin(row);
  const int64_t rows = images.rows.End(row) - top;
  const WindowAxis across = images.columns;
  for (int64_t column = 0; column < across.out; ++column) {
    const int64_t corner = top * in_row + across.Begin(column) * channels;
    const int64_t columns = across.End(column) - across.Begin(column);
    if (rows == 2 && columns == 2) {  // The usual window, which constants unroll.
      ForEachVector({corner, 2, 2, in_row, channels}, column * channels, visit);
    } else {
      ForEachVector({corner, rows, columns, in_row, channels}, column * channels, visit);
    }
  }
}

void PoolRows(const WindowedImages& images, const float* x, float* y, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    ForEachInRow(
        images, i % images.rows.out,
        TakeMaximum{x + i / images.rows.out * images.in_image(), y + i * images.out_row()});
  }
}

// Rows of dx are cleared just before their first use, so that they are written to memory once.
void RouteImage(const WindowedImages& images, const float* dy, const float* x, float* dx) {
  float* cleared = dx;
  for (int64_t row = 0; row < images.rows.out; ++row) {
    float* needed = dx + images.rows.End(row) * images.in_row();
    std::fill(cleared, needed, 0.0F);
    cleared = needed;
    ForEachInRow(images, row, RouteGradient{dy + row * images.out_row(), x, dx});
  }
  std::fill(cleared, dx + images.in_image(), 0.0F);
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(PoolRows);
HWY_EXPORT(RouteImage);

void MaxPool(const WindowedImages& images, const float* x, float* y, int threads) {
  ParallelShare(threads, images.count * images.rows.out, 1, [&](int64_t begin, int64_t end, int) {
    HWY_DYNAMIC_DISPATCH(PoolRows)(images, x, y, begin, end);
  });
}

void MaxPoolGrad(const WindowedImages& images, const float* dy, const float* x, float* dx,
                 int threads) {
  ParallelShare(threads, images.count, 1, [&](int64_t begin, int64_t end, int) {
    for (int64_t n = begin; n < end; ++n) {
      const int64_t in = n * images.in_image();
      const int64_t out = n * images.rows.out * images.out_row();
      HWY_DYNAMIC_DISPATCH(RouteImage)(images, dy + out, x + in, dx + in);
    }
  });
}

}  // namespace lockstep::cpu
#endif
