// Cases for the kernels of a network's layers. A gradient's case extends its forward kernel's.

#include <algorithm>
#include <cmath>

#include "kernels/testing/generators.h"

namespace lockstep::kernel_testing {
namespace {

constexpr int64_t kMostProducts = 1'500'000;  // What the reference multiplies in a blink.

const Shape& ShapeOf(const HostTensor& tensor) { return tensor.desc.shape; }

// The elements that stand behind each index of `axis`.
int64_t ElementsPer(Shape shape, size_t axis) {
  shape[axis] = 1;
  return NumElements(shape);
}

// The outputs of a forward kernel, in any layouts.
std::vector<HostTensor> Saved(Dice& dice, const Case& forward) {
  std::vector<TensorDesc> layouts;
  layouts.reserve(forward.outputs.size());
  for (const Output& output : forward.outputs) {
    layouts.push_back(dice.Layout(output.desc.dtype, output.desc.shape));
  }
  return RunReference(forward.op, forward.inputs, layouts);
}

HostTensor OutputGradient(Dice& dice, const Case& forward) {
  return Floats(dice, forward.outputs[0].desc.shape);
}

// A stack of matrices: any layout, or one matrix that repeats, as a weight does.
HostTensor Matrices(Dice& dice, Shape batch, int64_t rows, int64_t columns, bool repeats) {
  batch.insert(batch.end(), {rows, columns});
  if (!repeats) return Floats(dice, batch);
  return Values(dice, dice.Layout(DType::kF32, {rows, columns}).BroadcastTo(batch));
}

Shape WindowedShape(const Shape& x, int64_t channels, const std::array<int64_t, 2>& size,
                    const kernel::Window& window) {
  Shape y = {x[0], channels, 0, 0};
  for (size_t d = 0; d < 2; ++d) {
    y[2 + d] = (x[2 + d] + 2 * window.padding[d] - size[d]) / window.stride[d] + 1;
  }
  return y;
}

struct Filters {
  kernel::Conv op;
  Shape weight;
};

Filters AnyFilters(Dice& dice) {
  kernel::Conv op = {.groups = dice.OneIn(2) ? dice.Among({2, 3, 8, 17}) : 1};
  Shape weight = {op.groups * dice.Size(70 / op.groups), dice.Size(70 / op.groups), 0, 0};
  if (dice.OneIn(4)) weight[1] = 1;
  if (dice.OneIn(15)) weight[dice.Between(0, 1)] = 0;
  const bool square = dice.OneIn(2);
  for (size_t d = 0; d < 2; ++d) {
    const bool same = square && d == 1;
    weight[2 + d] = same ? weight[2] : dice.Among({1, 2, 3, 3, 3, 5, 7});
    op.window.stride[d] = same ? op.window.stride[0] : dice.Among({1, 1, 1, 2, 3});
    op.window.padding[d] = dice.OneIn(3) ? dice.Between(0, weight[2 + d]) : weight[2 + d] / 2;
  }
  return {op, weight};
}

// Devices keep special paths for first layers and for 3×3 filters, with channels in whole vectors.
Filters UsualFilters(Dice& dice) {
  const int64_t out = dice.Among({16, 32, 32, 32, 64, 96, 256});
  if (dice.OneIn(2)) {
    const Filters any = AnyFilters(dice);
    return {{any.op.window}, {out, dice.Between(1, 4), any.weight[2], any.weight[3]}};
  }
  const kernel::Window window = {.padding = {dice.Among({0, 1, 1, 1, 2, 3}), dice.Between(0, 2)}};
  return {{window}, {out, dice.Among({16, 32, 32, 32, 64, 128}), 3, 3}};
}

// Some lie far from zero, where E[x²] - E[x]² would lose every digit of their variance.
Case NormCase(Dice& dice, const kernel::Any& op, const Shape& shape, size_t statistics_axis) {
  const int64_t population = ElementsPer(shape, statistics_axis);
  const double centre = population >= 16 && dice.OneIn(3) ? 1000 : 0;
  const HostTensor x(dice.Layout(DType::kF32, shape), [&] { return centre + dice.Uniform(-2, 2); });
  // An f32 mean is only so exact, and a tiny population's spread may be as small as √epsilon.
  const double y_size = centre > 0 ? 100 : population < 16 ? 30 : 2;
  const Shape statistics = {shape[statistics_axis]};
  return {op,
          {x, Floats(dice, {shape[1]}), Floats(dice, {shape[1]})},
          {Rounded(shape, 1, y_size), Rounded(statistics), Rounded(statistics)}};
}

Case NormGradCase(Dice& dice, const kernel::Any& op, const Case& forward, size_t statistics_axis) {
  const std::vector<HostTensor> saved = Saved(dice, forward);
  const Shape& shape = ShapeOf(forward.inputs[0]);
  const Output parameter = Rounded({shape[1]}, ElementsPer(shape, 1), 2);
  // dx is a difference of terms that are divided by the spread.
  const double dx_size = ElementsPer(shape, statistics_axis) < 16 ? 100 : 2;
  return {op,
          {OutputGradient(dice, forward), forward.inputs[0], forward.inputs[1], saved[1], saved[2]},
          {Rounded(shape, 1, dx_size), parameter, parameter}};
}

// Some would overflow an exponential, and some are masked out. No row is masked whole.
HostTensor Logits(Dice& dice, const Shape& shape) {
  const auto centre = dice.Among<double>({0, 0, 100, -100});
  const bool masked = dice.OneIn(4);
  int64_t count = 0;
  return {dice.Layout(DType::kF32, shape), [&] {
            const bool first_of_row = count++ % shape[1] == 0;
            if (masked && !first_of_row && dice.OneIn(3)) return -HUGE_VAL;
            return centre + dice.Uniform(-6, 6);
          }};
}

}  // namespace

Case MatmulCase(Dice& dice) {
  Shape batch(dice.Among({0, 0, 1, 1, 2, 3}));
  for (int64_t& size : batch) size = dice.OneIn(20) ? 0 : dice.Between(1, 4);
  Shape mkn = dice.AnyShape(3, kMostProducts / std::max<int64_t>(NumElements(batch), 2));
  if (batch.empty() && dice.OneIn(3)) {  // Devices keep a special path for wide products.
    mkn = {dice.Between(1, 40), dice.Between(1, 20), dice.Between(512, 1100)};
  }
  const int64_t m = std::min<int64_t>(mkn[0], 1100);
  const int64_t k = std::min<int64_t>(mkn[1], 1100);
  const int64_t n = std::min<int64_t>(mkn[2], 1100);
  Shape y = batch;
  y.insert(y.end(), {m, n});
  Case test = {
      kernel::Matmul{},
      {Matrices(dice, batch, m, k, dice.OneIn(8)), Matrices(dice, batch, k, n, dice.OneIn(2))},
      {Rounded(y, k + 1, 2)}};
  if (dice.OneIn(3)) {
    test.inputs.push_back(Values(dice, dice.Layout(DType::kF32, {n}).BroadcastTo(y)));
  } else if (dice.OneIn(2)) {
    test.inputs.push_back(Floats(dice, y));
  }
  return test;
}

Case ConvCase(Dice& dice) {
  const auto [op, weight] = dice.OneIn(2) ? AnyFilters(dice) : UsualFilters(dice);
  const std::array<int64_t, 2> size = {weight[2], weight[3]};
  Shape x = {dice.OneIn(12) ? 0 : dice.Between(1, 9), weight[1] * op.groups, 0, 0};
  for (size_t d = 0; d < 2; ++d) {
    x[2 + d] = std::max<int64_t>(size[d] - 2 * op.window.padding[d], 1) + dice.Between(0, 30);
  }
  const int64_t terms = ElementsPer(weight, 0);
  const int64_t budget = kMostProducts * (dice.OneIn(10) ? 8 : 1);
  while (NumElements(WindowedShape(x, weight[0], size, op.window)) * terms > budget) {
    if (x[0] == 1 && x[2] <= size[0] && x[3] <= size[1]) break;
    const int axis = dice.Among({0, 2, 2, 2, 2, 3, 3, 3, 3});
    if (x[axis] > (axis == 0 ? 1 : size[axis - 2])) --x[axis];
  }
  Case test = {op,
               {Floats(dice, x), Floats(dice, weight)},
               {Rounded(WindowedShape(x, weight[0], size, op.window), terms + 1, 2)}};
  if (dice.OneIn(2)) test.inputs.push_back(Floats(dice, {weight[0]}));
  return test;
}

Case ConvInputGradCase(Dice& dice) {
  const Case forward = ConvCase(dice);
  const HostTensor& weight = forward.inputs[1];
  return {kernel::ConvInputGrad{std::get<kernel::Conv>(forward.op)},
          {OutputGradient(dice, forward), weight},
          {Rounded(ShapeOf(forward.inputs[0]), ElementsPer(ShapeOf(weight), 1), 2)}};
}

Case ConvWeightGradCase(Dice& dice) {
  const Case forward = ConvCase(dice);
  const Shape& y = forward.outputs[0].desc.shape;
  // Repeated elements would add up without cancelling, and so would their rounding.
  Case test = {kernel::ConvWeightGrad{std::get<kernel::Conv>(forward.op)},
               {forward.inputs[0], Values(dice, dice.Layout(DType::kF32, y))},
               {Rounded(ShapeOf(forward.inputs[1]), ElementsPer(y, 1), 2)}};
  if (forward.inputs.size() > 2) test.outputs.push_back(Rounded({y[1]}, ElementsPer(y, 1), 2));
  return test;
}

Case PoolCase(Dice& dice) {
  const bool maximum = !dice.OneIn(3);
  kernel::Pool op = {maximum ? kernel::PoolMode::kMax : kernel::PoolMode::kAverage};
  Shape x = {dice.OneIn(12) ? 0 : dice.Between(1, 5), dice.OneIn(30) ? 0 : dice.Size(70), 0, 0};
  const bool tiled = dice.OneIn(3);
  for (size_t d = 0; d < 2; ++d) {
    op.size[d] = dice.Among({1, 2, 2, 3, 4, 7});
    op.window.stride[d] = tiled ? op.size[d] : dice.Between(1, 3);
    op.window.padding[d] = tiled ? 0 : dice.Between(0, op.size[d] / 2);
    x[2 + d] = std::max<int64_t>(op.size[d] - 2 * op.window.padding[d], 1) + dice.Between(0, 24);
  }
  const Shape y = WindowedShape(x, x[1], op.size, op.window);
  if (!maximum) return {op, {Floats(dice, x)}, {Rounded(y)}};
  return {op,
          {dice.OneIn(3) ? Floats(dice, x) : AwkwardValues(dice, dice.InputLayout(DType::kF32, x))},
          {Exact(DType::kF32, y)}};
}

Case PoolGradCase(Dice& dice) {
  const Case forward = PoolCase(dice);
  const kernel::PoolGrad op = {std::get<kernel::Pool>(forward.op)};
  Case test = {op, {OutputGradient(dice, forward)}, {Rounded(ShapeOf(forward.inputs[0]))}};
  if (op.mode == kernel::PoolMode::kMax) test.inputs.push_back(forward.inputs[0]);
  return test;
}

Case LayerNormCase(Dice& dice) {
  const kernel::LayerNorm op = {dice.Among({1e-5, 1e-2})};
  return NormCase(dice, op, dice.AnyShape(2, kMostElements), /*statistics_axis=*/0);
}

Case LayerNormGradCase(Dice& dice) {
  const Case forward = LayerNormCase(dice);
  const kernel::LayerNormGrad op = {std::get<kernel::LayerNorm>(forward.op)};
  return NormGradCase(dice, op, forward, /*statistics_axis=*/0);
}

Case BatchNormCase(Dice& dice) {
  const kernel::BatchNorm op = {dice.Among({1e-5, 1e-2})};
  const int64_t rank = dice.Among({2, 4, 4});
  return NormCase(dice, op, dice.AnyShape(rank, kMostElements), /*statistics_axis=*/1);
}

Case BatchNormGradCase(Dice& dice) {
  const Case forward = BatchNormCase(dice);
  const kernel::BatchNormGrad op = {std::get<kernel::BatchNorm>(forward.op)};
  return NormGradCase(dice, op, forward, /*statistics_axis=*/1);
}

Case SoftmaxCase(Dice& dice) {
  const Shape shape = dice.AnyShape(2, kMostElements);
  const HostTensor x = Logits(dice, shape);
  if (x.desc.elements() > 0 && dice.OneIn(4)) x.view()(0, dice.Between(0, shape[1] - 1)) = NAN;
  return {kernel::Softmax{}, {x}, {Rounded(shape, 1, 1e-4)}};
}

Case AttentionCase(Dice& dice) {
  const int64_t d = dice.OneIn(30) ? 0 : dice.Size(80);
  const int64_t longest = d > 16 ? 140 : 300;
  const int64_t t = dice.OneIn(15) ? 0 : dice.Size(longest);
  const int64_t s = dice.OneIn(2) ? t : dice.Size(longest);
  const int64_t most = t * s * d > kMostProducts / 9 ? 1 : 3;
  const int64_t b = dice.OneIn(15) ? 0 : dice.Between(1, most);
  const int64_t h = dice.Between(1, std::max<int64_t>(most, 2));
  const double scale = dice.Uniform(0.5, 1.5) / std::sqrt(static_cast<double>(d + 1));
  const HostTensor q = Values(dice, dice.Layout(DType::kF32, {b, h, t, d}));
  Case test = {kernel::Attention{scale, /*causal=*/dice.OneIn(2)},
               {q, Floats(dice, {b, h, s, d}), Floats(dice, {b, h, s, d})},
               {Rounded({b, h, t, d}), Rounded({b, h, t})}};
  if (s != t || !dice.OneIn(2)) return test;
  // In runs, some longer than a tile, and some of which come again.
  const HostTensor& segments = test.inputs.emplace_back(dice.Layout(DType::kI32, {b, t}));
  const int64_t run = dice.Size(100);
  for (int64_t i = 0; i < b * t; ++i)
    segments.view()(i / t, i % t) = static_cast<double>(i / run % 3);
  return test;
}

Case AttentionGradCase(Dice& dice) {
  const Case forward = AttentionCase(dice);
  const std::vector<HostTensor> saved = Saved(dice, forward);
  const std::vector<HostTensor>& in = forward.inputs;
  const Shape& q = ShapeOf(in[0]);
  const Output key_gradient = Rounded(ShapeOf(in[1]), q[2] + q[3], 2);
  Case test = {kernel::AttentionGrad{std::get<kernel::Attention>(forward.op)},
               {OutputGradient(dice, forward), in[0], in[1], in[2], saved[0], saved[1]},
               {Rounded(q, q[3], 2), key_gradient, key_gradient}};
  if (in.size() > 3) test.inputs.push_back(in[3]);
  for (Output& output : test.outputs) MaybeChooseLayout(dice, output);
  return test;
}

Case CrossEntropyCase(Dice& dice) {
  const Shape shape = dice.AnyShape(2, kMostElements);
  return {kernel::CrossEntropy{},
          {Logits(dice, shape), Indices(dice, shape[0], shape[1])},
          {Rounded({shape[0]}, 1, 2), Rounded({shape[0]})}};
}

Case CrossEntropyGradCase(Dice& dice) {
  const Case forward = CrossEntropyCase(dice);
  Output dlogits = Rounded(ShapeOf(forward.inputs[0]), 1, 0.1);
  if (dice.OneIn(2)) dlogits.overwrites = 1;
  return {kernel::CrossEntropyGrad{},
          {OutputGradient(dice, forward), forward.inputs[0], forward.inputs[1],
           Saved(dice, forward)[1]},
          {dlogits}};
}

}  // namespace lockstep::kernel_testing
