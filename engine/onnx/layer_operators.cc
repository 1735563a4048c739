// Products, windows, norms and dropout.
#include <algorithm>

#include "engine/nn/layers.h"
#include "engine/onnx/operators.h"
#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/ops/random.h"
#include "engine/ops/windows.h"

namespace lockstep {
namespace {

Tensor ScaledBy(double scale, const Tensor& x) { return scale == 1 ? x : x * scale; }

Tensor Gemm(const OnnxCall& c) {
  if (c[1].rank() != 2) throw BadInput("its second input must be a matrix");
  const Tensor product =
      ScaledBy(c.Real("alpha", 1),
               Matmul(c.Int("transA", 0) != 0 && c[0].rank() > 1 ? Transpose(c[0]) : c[0],
                      c.Int("transB", 0) != 0 ? Transpose(c[1]) : c[1]));
  return c.Has(2) && c.Real("beta", 1) != 0 ? product + ScaledBy(c.Real("beta", 1), c[2]) : product;
}

// The sizes after the batch and the channels.
Shape Spatial(const Tensor& x) {
  x.Axis(2);
  return {x.shape().begin() + 2, x.shape().end()};
}

Integers PerAxis(const OnnxCall& c, const char* name, size_t count, int64_t preset, int64_t least) {
  constexpr int64_t kMost = 1 << 20;
  Integers list = c.Find(name) != nullptr ? c.Ints(name) : Integers(count, preset);
  if (list.size() != count || std::ranges::min(list) < least || std::ranges::max(list) > kMost)
    throw BadInput("its ", name, ", ", ToString(list), ", do not fit ", ToString(c[0].type()));
  return list;
}

// `total` gives an axis's padding from the window's span and stride, where the node leaves it open.
Sliding SlidingOf(const OnnxCall& c, const Shape& window, bool is_open,
                  const std::function<int64_t(size_t axis, int64_t span, int64_t stride)>& total) {
  const size_t axes = Spatial(c[0]).size();
  if (window.size() != axes) throw BadInput("its window does not fit ", ToString(c[0].type()));
  const Integers pads = PerAxis(c, "pads", 2 * axes, 0, 0);
  const auto middle = pads.begin() + static_cast<int64_t>(axes);
  Sliding sliding = {PerAxis(c, "strides", axes, 1, 1),
                     PerAxis(c, "dilations", axes, 1, 1),
                     {pads.begin(), middle},
                     {middle, pads.end()}};
  const std::string_view mode =
      c.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  for (size_t i = 0; i < axes && (is_open || mode.starts_with("SAME")); ++i) {
    const int64_t both =
        total(i, (std::min<int64_t>(window[i], 1 << 30) - 1) * sliding.dilation[i] + 1,
              sliding.stride[i]);
    const int64_t half = both >> 1;
    sliding.before[i] = mode == "SAME_UPPER" ? half : both - half;
    sliding.after[i] = both - sliding.before[i];
  }
  return sliding;
}

Sliding ForwardSliding(const OnnxCall& c, const Shape& window) {
  return SlidingOf(c, window, false, [&](size_t axis, int64_t span, int64_t stride) {
    return std::max<int64_t>(span - 1 - (Spatial(c[0])[axis] + stride - 1) % stride, 0);
  });
}

Tensor ConvTranspose(const OnnxCall& c) {
  const Shape image = Spatial(c[0]);
  const Integers extra = PerAxis(c, "output_padding", image.size(), 0, 0);
  const bool has_shape = c.Find("output_shape") != nullptr;
  const Integers wanted = PerAxis(c, "output_shape", image.size(), 0, 0);
  Sliding sliding =
      SlidingOf(c, Spatial(c[1]), has_shape, [&](size_t i, int64_t span, int64_t stride) {
        const int64_t size = std::min<int64_t>(image[i], 1 << 30);
        return stride * (size - 1) + extra[i] + span - (has_shape ? wanted[i] : size * stride);
      });
  for (size_t i = 0; i < image.size(); ++i) sliding.after[i] -= extra[i];
  return ConvolveTransposed(c[0], c[1], c.Optional(2), sliding, c.Int("group", 1));
}

Tensor Pooled(const OnnxCall& c, kernel::PoolMode mode) {
  const Shape window = PerAxis(c, "kernel_shape", Spatial(c[0]).size(), 0, 1);
  return PoolWindows(c[0], {mode, window, ForwardSliding(c, window), c.Int("ceil_mode", 0) != 0,
                            c.Int("count_include_pad", 0) != 0});
}

Tensor AlongChannels(const Tensor& vector, const Tensor& x) {
  x.Axis(1);
  Shape shape(x.rank() - 1, 1);
  shape[0] = vector.elements();
  return Reshape(vector, shape);
}

// Exporters always write it as for inference, so the phase decides wherever it has state. The state
// takes the unbiased variance, as in PyTorch, and the node's own outputs take ONNX's.
Tensors BatchNormalization(const OnnxCall& c) {
  const Tensor x =
      c[0].rank() == 2 || c[0].rank() == 4 ? c[0] : Unsqueeze(Flatten(c[0], 2, c[0].rank()), -1);
  const double epsilon = c.Real("epsilon", 1e-5);
  const double decay = c.Real("momentum", 0.9);
  const Tensor& old_mean = c[3];
  const Tensor& old_variance = c[4];
  if (old_mean.type() != c[1].type() || old_variance.type() != c[1].type())
    throw BadInput("it needs a mean and a variance for each channel");
  if (!(c.has_statistics ? c.training : c.Int("training_mode", 0) != 0)) {
    const Tensor y = BatchNormWith(x, old_mean, old_variance, c[1], c[2], epsilon);
    return {Reshape(y, c[0].shape()), old_mean, old_variance};
  }
  nn::CheckBatchStatistics(x);
  const auto [y, mean, variance] = BatchNorm(x, c[1], c[2], epsilon);
  Tensors results = {Reshape(y, c[0].shape()), decay * old_mean + (1 - decay) * mean,
                     decay * old_variance + (1 - decay) * variance};
  if (!c.has_statistics) return results;
  const double count = static_cast<double>(x.elements()) / static_cast<double>(x.size(1));
  old_mean.Assign(Fold(old_mean, decay, (1 - decay) * mean));
  old_variance.Assign(Fold(old_variance, decay, (1 - decay) * count / (count - 1) * variance));
  return results;
}

// Gives `norm` the normalized axes as one, and a way to spread an operand over them.
template <typename Norm>
Tensor OverLastAxes(const OnnxCall& c, const Norm& norm) {
  const int64_t axis = c[0].Axis(c.Int("axis", -1));
  const Shape sizes(c[0].shape().begin() + axis, c[0].shape().end());
  const auto spread = [&](const Tensor& x) {
    return Reshape(BroadcastTo(x, sizes), {NumElements(sizes)});
  };
  return Reshape(norm(Flatten(c[0], axis, c[0].rank()), spread, c.Real("epsilon", 1e-5)),
                 c[0].shape());
}

Tensors LayerNormalization(const OnnxCall& c) {
  const Tensor y = OverLastAxes(c, [&](const Tensor& x, const auto& spread, double epsilon) {
    return LayerNorm(x, spread(c[1]), spread(c.Has(2) ? c[2] : Full({x.dtype(), {}}, 0)), epsilon);
  });
  if (!c.Wants(1) && !c.Wants(2)) return {y};
  const Axes axes = AxesBetween(c[0].Axis(c.Int("axis", -1)), c[0].rank());
  const Tensor mean = Mean(c[0], axes, KeepAxes::kYes);
  return {y, mean,
          1 / Sqrt(Mean(Square(c[0] - mean), axes, KeepAxes::kYes) + c.Real("epsilon", 1e-5))};
}

Tensor RmsNormalization(const OnnxCall& c) {
  return OverLastAxes(c, [&](const Tensor& x, const auto& spread, double epsilon) {
    return RmsNorm(x, spread(c[1]), epsilon);
  });
}

// Opset 18 has a scale for each group, and later ones for each channel.
Tensor NormalizedInGroups(const OnnxCall& c, int64_t groups) {
  if (groups < 1) throw BadInput("it needs at least one group");
  const Tensor x = Unflatten(c[0], 1, {groups, c[0].size(1) / groups});
  Tensor y = Standardize(x, AxesBetween(2, x.rank()), c.Real("epsilon", 1e-5));
  if (c[1].elements() != groups) y = Reshape(y, c[0].shape());
  return Reshape(y * AlongChannels(c[1], y) + AlongChannels(c[2], y), c[0].shape());
}

Tensor LpNormalization(const OnnxCall& c) {
  const Axes axis = {c.Int("axis", -1)};
  const bool is_sum = c.Int("p", 2) == 1;
  const Tensor total = Sum(is_sum ? Abs(c[0]) : Square(c[0]), axis, KeepAxes::kYes);
  const Tensor safe = Where(Equal(total, 0), 1, total);
  return c[0] / (is_sum ? safe : Sqrt(safe));
}

// Exporters leave its training flag out or off, so the phase decides.
Tensors Dropped(const OnnxCall& c) {
  const double rate = c.training ? (c.Has(1) ? c.KnownNumber(1) : c.Real("ratio", 0.5)) : 0;
  if (!c.Wants(1)) return {Dropout(c[0], rate)};
  const Tensor factors = Dropout(Full(c[0].type(), 1), rate);
  return {c[0] * factors, Less(0, factors)};
}

}  // namespace

void AddLayerOperators(OnnxOperators& table) {
  using C = const OnnxCall&;
  table.Add("AveragePool", [](C c) { return Pooled(c, kernel::PoolMode::kAverage); });
  table.Add("BatchNormalization", BatchNormalization);
  table.Add("Conv", [](C c) {
    return Convolve(c[0], c[1], c.Optional(2), ForwardSliding(c, Spatial(c[1])), c.Int("group", 1));
  });
  table.Add("ConvTranspose", ConvTranspose);
  table.Add("Dropout", Dropped, KnownAt(1));
  table.Add("Einsum", OnnxEinsum);
  table.Add("Gemm", Gemm);
  table.Add("GlobalAveragePool",
            [](C c) { return Mean(c[0], AxesBetween(2, c[0].rank()), KeepAxes::kYes); });
  table.Add("GlobalMaxPool",
            [](C c) { return Max(c[0], AxesBetween(2, c[0].rank()), KeepAxes::kYes); });
  table.Add("GroupNormalization", [](C c) { return NormalizedInGroups(c, c.Int("num_groups")); });
  table.Add("InstanceNormalization", [](C c) { return NormalizedInGroups(c, c[0].size(1)); });
  table.Add("LayerNormalization", LayerNormalization);
  table.Add("LpNormalization", LpNormalization);
  table.Add("MatMul", [](C c) {
    return Cast(Matmul(Cast(c[0], DType::kF32), Cast(c[1], DType::kF32)), c[0].dtype());
  });
  table.Add("MaxPool", [](C c) { return Pooled(c, kernel::PoolMode::kMax); });
  table.Add("RMSNormalization", RmsNormalization);
  table.Add("Resize", OnnxResize, KnownAt(1, 2, 3));
}

}  // namespace lockstep
