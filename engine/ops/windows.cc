#include "engine/ops/windows.h"

#include <algorithm>
#include <limits>

#include "engine/ops/indexing.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

constexpr int64_t kMostWindowStep = int64_t{1} << 20;

void FillList(std::vector<int64_t>& list, const Tensor& x, std::string_view name, int64_t preset,
              int64_t least) {
  if (list.empty()) list.assign(x.rank() - 2, preset);
  if (std::ssize(list) != x.rank() - 2 || std::ranges::min(list) < least ||
      std::ranges::max(list) > kMostWindowStep) {
    throw BadInput("the ", name, " ", ToString(list), " does not fit ", ToString(x.type()));
  }
}

Sliding Completed(Sliding sliding, const Tensor& x, int64_t least_padding) {
  if (x.rank() < 3 || x.rank() > 5) {
    throw BadInput("a window slides over [batch,channels] and one to three more axes, not over ",
                   ToString(x.type()));
  }
  FillList(sliding.stride, x, "stride", 1, 1);
  FillList(sliding.dilation, x, "dilation", 1, 1);
  FillList(sliding.before, x, "padding", 0, least_padding);
  FillList(sliding.after, x, "padding", 0, least_padding);
  return sliding;
}

// The last two numbers, after a `preset` if there is only one.
std::array<int64_t, 2> LastTwo(const std::vector<int64_t>& list, int64_t preset) {
  return {list.size() > 1 ? list[list.size() - 2] : preset, list.back()};
}

int64_t WindowCount(int64_t size, int64_t span, int64_t stride) {
  if (size < span) throw BadInput("a window of ", span, " does not fit an axis of ", size);
  return (size - span) / stride + 1;
}

Tensor PlusBias(const Tensor& y, const Tensor& bias) {
  if (!bias.defined()) return y;
  Shape shape(y.rank() - 1, 1);
  shape[0] = y.size(1);
  return y + Reshape(bias, shape);
}

// A sum over the weight's planes, each convolved with the input's planes as a batch.
Tensor ConvolveVolume(const Tensor& x, const Tensor& weight, int64_t stride,
                      const kernel::Conv& conv) {
  const int64_t depth = WindowCount(x.size(2), std::max<int64_t>(weight.size(2), 1), stride);
  Tensor sum;
  for (int64_t tap = 0; tap == 0 || tap < weight.size(2); ++tap) {
    const Tensor planes = Reshape(Transpose(StridedSlice(x, 2, tap, depth, stride), 1, 2),
                                  {x.size(0) * depth, x.size(1), x.size(3), x.size(4)});
    const Tensor term = Conv2d(planes, Squeeze(Slice(weight, 2, tap, tap + 1), 2), {}, conv);
    sum = sum.defined() ? sum + term : term;
  }
  return Transpose(Reshape(sum, {x.size(0), depth, sum.size(1), sum.size(2), sum.size(3)}), 1, 2);
}

// The maximum or the sum of each window of a padded input, one axis after another.
Tensor FoldWindows(Tensor x, const Pooling& pooling) {
  const Sliding& sliding = pooling.sliding;
  for (int64_t i = 0; i < std::ssize(pooling.size); ++i) {
    const int64_t span = (pooling.size[i] - 1) * sliding.dilation[i] + 1;
    const int64_t count = WindowCount(x.size(2 + i), span, sliding.stride[i]);
    Tensor folded = StridedSlice(x, 2 + i, 0, count, sliding.stride[i]);
    for (int64_t first = sliding.dilation[i]; first < span; first += sliding.dilation[i]) {
      const Tensor tap = StridedSlice(x, 2 + i, first, count, sliding.stride[i]);
      // The first maximum takes the gradient, and NaN stays.
      folded = pooling.mode == kernel::PoolMode::kMax
                   ? Where(Maximum(Less(folded, tap), NotEqual(tap, tap)), tap, folded)
                   : folded + tap;
    }
    x = folded;
  }
  return x;
}

// By axis: how far the last window reaches past the padding. It must start within the input.
Shape Overhangs(const Tensor& x, const Pooling& pooling) {
  const auto& [stride, dilation, before, after] = pooling.sliding;
  Shape overhangs(pooling.size.size());
  for (int64_t i = 0; i < std::ssize(overhangs) && pooling.rounds_up; ++i) {
    const int64_t slack =
        x.size(2 + i) + before[i] + after[i] - (pooling.size[i] - 1) * dilation[i] - 1;
    const int64_t last = (slack + stride[i] - 1) / stride[i] * stride[i];
    if (last < x.size(2 + i) + before[i]) overhangs[i] = std::max<int64_t>(last - slack, 0);
  }
  return overhangs;
}

bool KernelCanPool(const Tensor& x, const Pooling& pooling, const Shape& overhangs) {
  const auto& [stride, dilation, before, after] = pooling.sliding;
  bool can = x.rank() < 5 && IsFloat(x.dtype()) && before == after;
  for (size_t i = 0; i < overhangs.size(); ++i) {
    can = can && overhangs[i] == 0 && dilation[i] == 1 && 2 * before[i] <= pooling.size[i] &&
          (pooling.mode == kernel::PoolMode::kMax || pooling.counts_padding || before[i] == 0);
  }
  return can;
}

}  // namespace

Tensor Convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Sliding& sliding,
                int64_t groups) {
  auto [stride, dilation, before, after] = Completed(sliding, x, -kMostWindowStep);
  if (weight.rank() != x.rank())
    throw BadInput("the weight ", ToString(weight.type()), " does not fit ", ToString(x.type()));
  Tensor input = x;
  Tensor filter = weight;
  for (int64_t i = 0; i < x.rank() - 2; ++i) {
    filter = Spread(filter, 2 + i, dilation[i]);
    if (before[i] == after[i] && before[i] >= 0 && (x.rank() < 5 || i > 0)) continue;
    input = Pad(input, 2 + i, std::exchange(before[i], 0), after[i]);
  }
  const kernel::Conv conv = {{LastTwo(stride, 1), LastTwo(before, 0)}, groups};
  if (x.rank() == 5) return PlusBias(ConvolveVolume(input, filter, stride[0], conv), bias);
  if (x.rank() == 4) return Conv2d(input, filter, bias, conv);
  return Squeeze(Conv2d(Unsqueeze(input, 2), Unsqueeze(filter, 2), bias, conv), 2);
}

// A convolution of the spread input with the mirrored weight.
Tensor ConvolveTransposed(const Tensor& x, const Tensor& weight, const Tensor& bias,
                          const Sliding& sliding, int64_t groups) {
  Sliding plain = Completed(sliding, x, -kMostWindowStep);
  if (weight.rank() != x.rank() || groups < 1 || weight.size(0) % groups != 0) {
    throw BadInput("the weight ", ToString(weight.type()), " does not fit ", ToString(x.type()),
                   " in ", groups, " groups");
  }
  Shape shape = weight.shape();
  shape[0] /= groups;
  shape.insert(shape.begin(), groups);
  const Tensor swapped = Transpose(Reshape(weight, shape), 1, 2);
  shape = swapped.shape();
  shape.erase(shape.begin());
  shape[0] *= groups;
  Tensor filter = Reshape(swapped, shape);
  Tensor input = x;
  for (int64_t i = 0; i < x.rank() - 2; ++i) {
    filter = Flip(filter, 2 + i);
    input = Spread(input, 2 + i, std::exchange(plain.stride[i], 1));
    const int64_t reach = (weight.size(2 + i) - 1) * plain.dilation[i];
    plain.before[i] = reach - plain.before[i];
    plain.after[i] = reach - plain.after[i];
  }
  return Convolve(input, filter, bias, plain, groups);
}

Tensor PoolWindows(const Tensor& x, const Pooling& pooling) {
  Pooling full = pooling;
  full.sliding = Completed(pooling.sliding, x, 0);
  FillList(full.size, x, "window", 0, 1);
  const auto& [stride, dilation, before, after] = full.sliding;
  const Shape overhangs = Overhangs(x, full);
  if (KernelCanPool(x, full, overhangs)) {
    const kernel::Pool pool = {
        full.mode, LastTwo(full.size, 1), {LastTwo(stride, 1), LastTwo(before, 0)}};
    return x.rank() == 4 ? Pool2d(x, pool) : Squeeze(Pool2d(Unsqueeze(x, 2), pool), 2);
  }
  const auto fold_padded = [&](Tensor padded, double within, double beyond) {
    for (int64_t i = 0; i < x.rank() - 2; ++i) {
      padded = Pad(padded, 2 + i, before[i], after[i], PadMode::kConstant, within);
      padded = Pad(padded, 2 + i, 0, overhangs[i], PadMode::kConstant, beyond);
    }
    return FoldWindows(padded, full);
  };
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  if (full.mode == kernel::PoolMode::kMax) return fold_padded(x, kLowest, kLowest);
  TensorType plane = x.type();
  plane.shape[0] = plane.shape[1] = 1;
  return fold_padded(x, 0, 0) / fold_padded(Full(plane, 1), full.counts_padding ? 1 : 0, 0);
}

}  // namespace lockstep
