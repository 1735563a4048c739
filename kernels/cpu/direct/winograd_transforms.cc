#include "kernels/cpu/direct/winograd_transforms.h"

#include <array>

#include "kernels/cpu/highway_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/direct/winograd_transforms.cc"
#include "hwy/foreach_target.h"
// Only after foreach_target.h:
#include "hwy/highway.h"
#include "kernels/cpu/simd/routines/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

template <size_t kSize>
using Line = std::array<Floats, kSize>;

// Each of these multiplies a line by a constant matrix.
HWY_INLINE Line<4> TimesBt(const Line<4>& x) {
  return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]};
}
HWY_INLINE Line<2> TimesAt(const Line<4>& m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }
HWY_INLINE Line<4> TimesA(const Line<2>& y) {
  return {y[0], y[0] + y[1], y[0] - y[1], hn::Neg(y[1])};
}
HWY_INLINE Line<4> TimesG(const Line<3>& g) {
  return {g[0], (g[0] + g[2] + g[1]) * Splat(0.5F), (g[0] + g[2] - g[1]) * Splat(0.5F), g[2]};
}
HWY_INLINE Line<3> TimesGt(const Line<4>& u) {
  const Floats mean = (u[1] + u[2]) * Splat(0.5F);
  return {u[0] + mean, (u[1] - u[2]) * Splat(0.5F), mean + u[3]};
}

// Applies `kTimes` along both axes of a square. `load` and `store` number its elements row by row.
template <size_t kIn, size_t kOut, Line<kOut> (*kTimes)(const Line<kIn>&), typename Load,
          typename Store>
HWY_INLINE void TransformSquare(const Load& load, const Store& store) {
  std::array<Line<kIn>, kOut> half;
  HWY_UNROLL(4)
  for (size_t j = 0; j < kIn; ++j) {
    Line<kIn> column;
    HWY_UNROLL(4)
    for (size_t i = 0; i < kIn; ++i) column[i] = load(static_cast<int64_t>(i * kIn + j));
    const Line<kOut> result = kTimes(column);
    HWY_UNROLL(4)
    for (size_t i = 0; i < kOut; ++i) half[i][j] = result[i];
  }
  HWY_UNROLL(4)
  for (size_t i = 0; i < kOut; ++i) {
    const Line<kOut> result = kTimes(half[i]);
    HWY_UNROLL(4)
    for (size_t j = 0; j < kOut; ++j) store(static_cast<int64_t>(i * kOut + j), result[j]);
  }
}

// One vector of each of the 16 matrices.
class Points {
 public:
  HWY_INLINE Points(const PointMatrices& matrices, int64_t row, int64_t column)
      : first_(matrices.data + row * matrices.row_stride +
               column / kPanelWidth * matrices.panel_stride + column % kPanelWidth),
        stride_(matrices.point_stride) {}

  HWY_INLINE Floats operator()(int64_t point) const { return Read(first_ + point * stride_); }
  HWY_INLINE void operator()(int64_t point, Floats value) const {
    Write(value, first_ + point * stride_);
  }

 private:
  float* first_;
  int64_t stride_;
};

// Walks the tiles in order, without dividing at each.
class TileCursor {
 public:
  TileCursor(const WindowedImages& images, int64_t tile) : images_(images) {
    const int64_t across = (images.columns.out + 1) / 2;
    const int64_t down = (images.rows.out + 1) / 2;
    column_ = tile % across * 2;
    row_ = tile / across % down * 2;
    image_ = tile / across / down;
  }

  void Advance() {
    column_ += 2;
    if (column_ < images_.columns.out) return;
    column_ = 0;
    row_ += 2;
    if (row_ < images_.rows.out) return;
    row_ = 0;
    ++image_;
  }

  // The pixels of this tile, with `outside` for those beyond the image.
  std::array<const float*, 16> Inputs(const float* x, const float* outside) const {
    return Pixels<4>(x, outside, images_.rows.Start(row_), images_.columns.Start(column_),
                     {images_.rows.in, images_.columns.in, images_.channels});
  }
  template <typename T>
  std::array<T*, 4> Outputs(T* y, T* outside) const {
    return Pixels<2>(y, outside, row_, column_,
                     {images_.rows.out, images_.columns.out, images_.out_channels});
  }

 private:
  template <size_t kSide, typename T>
  HWY_INLINE std::array<T*, kSide * kSide> Pixels(T* data, T* outside, int64_t top, int64_t left,
                                                  const std::array<int64_t, 3>& shape) const {
    const auto [height, width, channels] = shape;
    std::array<T*, kSide * kSide> pixels;
    HWY_UNROLL(16)
    for (size_t i = 0; i < pixels.size(); ++i) {
      const int64_t h = top + static_cast<int64_t>(i / kSide);
      const int64_t w = left + static_cast<int64_t>(i % kSide);
      const bool inside = h >= 0 && h < height && w >= 0 && w < width;
      pixels[i] = inside ? data + ((image_ * height + h) * width + w) * channels : outside;
    }
    return pixels;
  }

  WindowedImages images_;
  int64_t image_;
  int64_t row_;
  int64_t column_;
};

void Inputs(const WindowedImages& images, Range tiles, const float* x, const float* zeros,
            PointMatrices to) {
  const int64_t channels = images.channels;
  TileCursor tile(images, tiles.begin);
  for (int64_t row = 0; row < tiles.size(); ++row, tile.Advance()) {
    const auto pixels = tile.Inputs(x, zeros);
    for (int64_t c = 0; c < channels; c += kLanes) {
      TransformSquare<4, 4, TimesBt>([&](int64_t i) HWY_ATTR { return Read(pixels[i] + c); },
                                     Points(to, row, c));
    }
  }
}

void Products(const WindowedImages& images, Range tiles, PointMatrices from, const float* bias,
              float* y) {
  const int64_t channels = images.out_channels;
  TileCursor tile(images, tiles.begin);
  for (int64_t row = 0; row < tiles.size(); ++row, tile.Advance()) {
    const auto pixels = tile.Outputs<float>(y, nullptr);
    for (int64_t c = 0; c < channels; c += kLanes) {
      const Floats shift = Read(bias + c);
      TransformSquare<4, 2, TimesAt>(Points(from, row, c), [&](int64_t i, Floats value) HWY_ATTR {
        if (pixels[i] != nullptr) Write(value + shift, pixels[i] + c);
      });
    }
  }
}

void OutputGrads(const WindowedImages& images, Range tiles, Range channels, const float* dy,
                 const float* zeros, PointMatrices to) {
  TileCursor tile(images, tiles.begin);
  for (int64_t row = 0; row < tiles.size(); ++row, tile.Advance()) {
    const auto pixels = tile.Outputs(dy + channels.begin, zeros);
    for (int64_t c = 0; c < channels.size(); c += kLanes) {
      TransformSquare<2, 4, TimesA>([&](int64_t i) HWY_ATTR { return Read(pixels[i] + c); },
                                    Points(to, row, c));
    }
  }
}

HWY_INLINE auto LaneOffsets(int64_t stride) {
  const hn::RebindToSigned<FloatTag> integers;
  return hn::Iota(integers, 0) * hn::Set(integers, static_cast<int32_t>(stride));
}

void Filters(FilterMatrix layout, int64_t rows, const float* filters, PointMatrices to) {
  const auto lanes = LaneOffsets(layout.column_stride);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
      const float* filter = filters + row * layout.row_stride + column * layout.column_stride;
      const auto tap = [&](int64_t i) HWY_ATTR {
        return hn::GatherIndex(kFloats, filter + (layout.flipped ? 8 - i : i), lanes);
      };
      TransformSquare<3, 4, TimesG>(tap, Points(to, row, column));
    }
  }
}

void FilterGrads(FilterMatrix layout, int64_t rows, PointMatrices from, int64_t parts,
                 int64_t part_stride, float* filters) {
  const auto lanes = LaneOffsets(layout.column_stride);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
      const float* first = from.data + row * from.row_stride + column;
      float* filter = filters + row * layout.row_stride + column * layout.column_stride;
      const auto total = [&](int64_t point) HWY_ATTR {
        const float* part = first + point * from.point_stride;
        Floats sum = Read(part);
        for (int64_t i = 1; i < parts; ++i) sum += Read(part + i * part_stride);
        return sum;
      };
      TransformSquare<4, 3, TimesGt>(total, [&](int64_t i, Floats value) HWY_ATTR {
        hn::ScatterIndex(value, kFloats, filter + (layout.flipped ? 8 - i : i), lanes);
      });
    }
  }
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(Inputs);
HWY_EXPORT(Products);
HWY_EXPORT(OutputGrads);
HWY_EXPORT(Filters);
HWY_EXPORT(FilterGrads);

void TransformInputs(const WindowedImages& images, Range tiles, const float* x, const float* zeros,
                     const PointMatrices& to) {
  HWY_DYNAMIC_DISPATCH(Inputs)(images, tiles, x, zeros, to);
}

void TransformProducts(const WindowedImages& images, Range tiles, const PointMatrices& from,
                       const float* bias, float* y) {
  HWY_DYNAMIC_DISPATCH(Products)(images, tiles, from, bias, y);
}

void TransformOutputGrads(const WindowedImages& images, Range tiles, Range channels,
                          const float* dy, const float* zeros, const PointMatrices& to) {
  HWY_DYNAMIC_DISPATCH(OutputGrads)(images, tiles, channels, dy, zeros, to);
}

void TransformFilters(const FilterMatrix& layout, int64_t rows, const float* filters,
                      const PointMatrices& to) {
  HWY_DYNAMIC_DISPATCH(Filters)(layout, rows, filters, to);
}

void TransformFilterGrads(const FilterMatrix& layout, int64_t rows, const PointMatrices& from,
                          int64_t parts, int64_t part_stride, float* filters) {
  HWY_DYNAMIC_DISPATCH(FilterGrads)(layout, rows, from, parts, part_stride, filters);
}

}  // namespace lockstep::cpu
#endif
