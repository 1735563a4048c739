// Resize, by nearest or linear interpolation, one axis after another.
#include <algorithm>
#include <cmath>

#include "engine/onnx/operators.h"
#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"

namespace lockstep {
namespace {

struct Stretch {
  double from = 0;
  double to = 0;
  double scale = 1;
};

// Where in the input an output's element lies.
double SourceOf(double place, const Stretch& axis, std::string_view mode) {
  const auto [from, to, scale] = axis;
  if (mode == "asymmetric") return place / scale;
  if (mode == "align_corners") return to > 1 ? place * (from - 1) / (to - 1) : 0;
  if (mode == "pytorch_half_pixel" && to == 1) return 0;
  const double shift = mode == "half_pixel_symmetric" ? from / 2 * (1 - to / (from * scale)) : 0;
  return shift + (place + 0.5) / scale - 0.5;
}

double Nearest(double source, std::string_view mode) {
  if (mode == "round_prefer_floor") return std::ceil(source - 0.5);
  if (mode == "round_prefer_ceil") return std::floor(source + 0.5);
  return mode == "floor" ? std::floor(source) : std::ceil(source);
}

Tensor ResizeAxis(const OnnxCall& c, const Tensor& x, int64_t axis, const Stretch& stretch) {
  if (stretch.scale == 1) return x;
  if (!(stretch.to >= 1 && stretch.to <= kMostLiteralElements && stretch.from >= 1))
    throw BadInput("an axis of ", stretch.from, " cannot be resized to ", stretch.to);
  const bool is_old = c.opset < 11;
  const bool is_linear = c.Choice("mode", {"nearest", "linear"}) == "linear";
  const std::string_view mapping =
      is_old ? "asymmetric"
             : c.Choice("coordinate_transformation_mode",
                        {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                         "align_corners", "asymmetric"});
  const std::string_view rounding =
      is_old || is_linear
          ? "floor"
          : c.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  const auto count = static_cast<int64_t>(stretch.to);
  std::vector<double> chosen;
  std::vector<double> fractions;
  for (int64_t place = 0; place < count; ++place) {
    const double source =
        std::clamp(SourceOf(static_cast<double>(place), stretch, mapping), 0.0, stretch.from - 1);
    fractions.push_back(source - chosen.emplace_back(Nearest(source, rounding)));
  }
  const Tensor places = Literal({DType::kI64, {count}}, chosen);
  Tensor near = Take(x, axis, places);
  if (!is_linear) return near;
  Shape along(x.rank() - x.Axis(axis), 1);
  along[0] = count;
  const Tensor far = Take(x, axis, Minimum(places + 1, stretch.from - 1));
  return near + (far - near) * Literal({DType::kF32, along}, fractions);
}

}  // namespace

Tensor OnnxResize(const OnnxCall& call) {
  if (call.Int("antialias", 0) != 0) throw BadInput("antialias is not supported");
  call.Choice("keep_aspect_ratio_policy", {"stretch"});
  Tensor x = call[0];
  const Axes axes = call.Find("axes") != nullptr ? call.Ints("axes") : AxesBetween(0, x.rank());
  const bool has_sizes = call.Has(3);
  const std::vector<double> given = call.KnownReals(has_sizes ? 3 : (call.opset < 11 ? 1 : 2));
  if (given.size() != axes.size()) throw BadInput("it needs a size or a scale for each axis");
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto from = static_cast<double>(x.size(axes[i]));
    x = ResizeAxis(call, x, axes[i],
                   has_sizes ? Stretch{from, given[i], given[i] / from}
                             : Stretch{from, std::floor(from * given[i]), given[i]});
  }
  return x;
}

}  // namespace lockstep
