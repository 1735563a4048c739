// Resizes along each axis in turn, with a filter that widens as the image shrinks. It rounds to
// bytes after each, as Pillow does, since that is what published models were trained on.
#include <algorithm>
#include <cmath>

#include "engine/images/image.h"

namespace lockstep {
namespace {

constexpr int kWeightBits = 22;

double FilterAt(double distance, bool is_bicubic) {
  const double x = std::abs(distance);
  if (!is_bicubic) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

// The pixels that make one of the result's.
struct Taps {
  int64_t first = 0;
  std::vector<int32_t> weights;
};

// For the middle `kept` of an axis that goes from one length to another.
std::vector<Taps> TapsAlong(int64_t from, int64_t to, int64_t kept, bool is_bicubic) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double widening = std::max(step, 1.0);
  const double reach = widening * (is_bicubic ? 2 : 1);
  std::vector<Taps> all(kept);
  std::vector<double> weights;
  for (int64_t place = (to - kept) / 2; Taps& taps : all) {
    const double middle = (static_cast<double>(place++) + 0.5) * step;
    taps.first = std::max<int64_t>(std::llround(middle - reach), 0);
    weights.clear();
    double sum = 0;
    for (int64_t i = taps.first; i < std::min<int64_t>(std::llround(middle + reach), from); ++i)
      sum += weights.emplace_back(
          FilterAt((static_cast<double>(i) + 0.5 - middle) / widening, is_bicubic));
    for (const double weight : weights)
      taps.weights.push_back(static_cast<int32_t>(std::lround(weight / sum * (1 << kWeightBits))));
  }
  return all;
}

uint8_t ToByte(int32_t sum) {
  return std::clamp((sum + (1 << (kWeightBits - 1))) >> kWeightBits, 0, UINT8_MAX);
}

void ResizeRow(const uint8_t* from, const std::vector<Taps>& columns, uint8_t* to) {
  for (const Taps& taps : columns) {
    const uint8_t* pixel = from + taps.first * Image::kChannels;
    int32_t red = 0;
    int32_t green = 0;
    int32_t blue = 0;
    for (const int32_t weight : taps.weights) {
      red += weight * *pixel++;
      green += weight * *pixel++;
      blue += weight * *pixel++;
    }
    for (const int32_t sum : {red, green, blue}) *to++ = ToByte(sum);
  }
}

}  // namespace

void FitImage(const Image& image, const ImageFit& fit, std::span<float> to) {
  const int64_t size = fit.size;
  const auto shorter = static_cast<int64_t>(static_cast<double>(size) / fit.crop_share);
  const auto taps_of = [&](int64_t side) {
    const int64_t resized =
        fit.stretches ? size : shorter * side / std::min(image.height, image.width);
    return TapsAlong(side, resized, size, fit.is_bicubic);
  };
  const std::vector<Taps> rows = taps_of(image.height);
  const std::vector<Taps> columns = taps_of(image.width);
  const int64_t top = rows.front().first;
  const int64_t bottom = rows.back().first + std::ssize(rows.back().weights);
  const int64_t pitch = size * Image::kChannels;
  std::vector<uint8_t> narrowed((bottom - top) * pitch);
  for (int64_t y = top; y < bottom; ++y)
    ResizeRow(&image.pixels[y * image.width * Image::kChannels], columns,
              &narrowed[(y - top) * pitch]);
  std::vector<int32_t> totals(pitch);
  int32_t* sums = totals.data();
  for (int64_t y = 0; y < size; ++y) {
    std::ranges::fill(totals, 0);
    for (const uint8_t* row = &narrowed[(rows[y].first - top) * pitch];
         const int32_t weight : rows[y].weights) {
#pragma omp simd
      for (int64_t i = 0; i < pitch; ++i) sums[i] += weight * row[i];
      row += pitch;
    }
    for (int64_t c = 0; c < Image::kChannels; ++c) {
      for (int64_t x = 0; x < size; ++x)
        to[(c * size + y) * size + x] = ToByte(sums[x * Image::kChannels + c]);
    }
  }
}

}  // namespace lockstep
