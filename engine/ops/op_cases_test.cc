#include "engine/ops/op_cases_test.h"

#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/ops/random.h"
#include "engine/ops/windows.h"

namespace lockstep {
namespace {

OpCase UnaryCase(const std::string& name, Tensor (*function)(const Tensor&), double least = -2) {
  return {name, [=](Draws& d, DType dtype) -> OpExample {
            return {{d.Values({dtype, d.Sizes(d.Int(0, 3))}, least)},
                    [=](const Tensors& x) { return function(x[0]); }};
          }};
}

OpCase BinaryCase(const std::string& name, Tensor (*function)(const Operand&, const Operand&),
                  double least = -2) {
  return {name, [=](Draws& d, DType dtype) -> OpExample {
            const Shape shape = d.Sizes(d.Int(0, 3));
            return {{d.Values({dtype, d.BroadcastsTo(shape)}, least),
                     d.Values({dtype, d.BroadcastsTo(shape)}, least)},
                    [=](const Tensors& x) { return function(x[0], x[1]); }};
          }};
}

OpCase ReductionCase(const std::string& name,
                     Tensor (*function)(const Tensor&, const Axes&, KeepAxes), int64_t least_size) {
  return {name, [=](Draws& d, DType dtype) -> OpExample {
            Shape shape = d.Sizes(d.Int(1, 4));
            Axes axes = d.Permutation(std::ssize(shape));
            axes.resize(d.Int(1, std::ssize(shape)));
            for (int64_t axis : axes) shape[axis] = std::max(shape[axis], least_size);
            const KeepAxes keep = d.Flip() ? KeepAxes::kYes : KeepAxes::kNo;
            return {{d.Values({dtype, shape})},
                    [=](const Tensors& x) { return function(x[0], axes, keep); }};
          }};
}

OpExample DrawWhere(Draws& d, DType dtype) {
  const Shape shape = d.Sizes(d.Int(0, 3));
  const auto operand = [&] { return d.Values({dtype, d.BroadcastsTo(shape)}); };
  return {{operand(), operand(), operand()},
          [](const Tensors& x) { return Where(LessEqual(x[0], 0), x[1], x[2]); }};
}

// Through f64, since finite differences cannot see through f32's rounding.
OpExample DrawCast(Draws& d, DType dtype) {
  return {{d.Values({DType::kI32, {3}}), d.Values({dtype, {d.Size(), 3}})},
          [=](const Tensors& x) { return Cast(Cast(x[1], DType::kF64) * x[0], dtype); }};
}

OpExample DrawReshape(Draws& d, DType dtype) {
  const Shape shape = d.Sizes(4);
  const Axes order = d.Permutation(4);
  const int64_t cut = d.Int(0, 4);
  return {{d.Values({dtype, shape})}, [=](const Tensors& x) {
            return Reshape(Tanh(ToMatrix(Permute(x[0], order), cut)), shape);
          }};
}

OpExample DrawSplitAndConcat(Draws& d, DType dtype) {
  Shape shape = d.Sizes(d.Int(1, 3));
  const int64_t axis = d.Int(0, std::ssize(shape) - 1);
  const Shape sizes = d.Sizes(3);
  shape[axis] = sizes[0] + sizes[1] + sizes[2];
  return {{d.Values({dtype, shape})}, [=](const Tensors& x) {
            const Tensors parts = Split(x[0], axis, sizes);
            return Concat({parts[2], x[0], parts[0]}, axis);
          }};
}

OpExample DrawArgMax(Draws& d, DType dtype) {
  return {{d.Values({dtype, {d.Size(), d.Int(1, 5)}})},
          [](const Tensors& x) { return ToMatrix(ArgMax(x[0], 1), 1) * x[0]; }};
}

OpExample DrawGather(Draws& d, DType dtype) {
  return {
      {d.Values({dtype, {3, d.Size()}}), d.Values({DType::kI32, d.Sizes(d.Int(0, 2))}, -1.5, 4)},
      [](const Tensors& x) { return Gather(x[0], x[1]); }};
}

OpExample DrawMatmul(Draws& d, DType dtype) {
  const Shape batch = d.Sizes(d.Int(0, 2));
  const int64_t k = d.Size();
  Shape a = d.BroadcastsTo(batch);
  Shape b = d.BroadcastsTo(batch);
  a.insert(a.end(), {d.Size(), k});
  b.insert(b.end(), {k, d.Size()});
  if (d.Int(0, 5) == 0) a = {k};
  if (d.Int(0, 5) == 0) b = {k};
  return {{d.Values({dtype, a}), d.Values({dtype, b})},
          [](const Tensors& x) { return Matmul(x[0], x[1]); }};
}

OpExample DrawAffine(Draws& d, DType dtype) {
  const Shape x = d.Sizes(d.Int(1, 3));
  const int64_t out = d.Size();
  return {{d.Values({dtype, x}), d.Values({dtype, {out, x.back()}}), d.Values({dtype, {out}})},
          [](const Tensors& in) { return Affine(in[0], Transpose(in[1]), in[2]); }};
}

OpExample DrawConv(Draws& d, DType dtype) {
  const kernel::Conv conv = {{{d.Int(1, 2), d.Int(1, 3)}, {d.Int(0, 1), d.Int(0, 2)}}, d.Int(1, 2)};
  const Shape weight = {conv.groups * d.Int(1, 2), d.Int(1, 2), d.Int(1, 3), d.Int(1, 3)};
  Tensors inputs = {
      d.Values({dtype, {d.Size(), weight[1] * conv.groups, d.Int(3, 5), d.Int(3, 4)}}),
      d.Values({dtype, weight})};
  if (d.Flip()) inputs.push_back(d.Values({dtype, {weight[0]}}));
  return {inputs, [=](const Tensors& x) {
            return Conv2d(x[0], x[1], x.size() == 3 ? x[2] : Tensor(), conv);
          }};
}

OpCase PoolCase(const std::string& name, kernel::PoolMode mode) {
  return {name, [=](Draws& d, DType dtype) -> OpExample {
            kernel::Pool pool = {mode, {d.Int(1, 3), d.Int(1, 3)}, {{d.Int(1, 3), d.Int(1, 2)}}};
            pool.window.padding = {d.Int(0, pool.size[0] / 2), d.Int(0, pool.size[1] / 2)};
            return {{d.Values({dtype, {d.Size(), d.Int(1, 3), d.Int(3, 5), d.Int(3, 4)}})},
                    [=](const Tensors& x) { return Pool2d(Relu(x[0]), pool); }};
          }};
}

// With a large epsilon, since a few random values may have almost no spread.
constexpr double kCaseEpsilon = 0.01;

OpExample DrawLayerNorm(Draws& d, DType dtype) {
  Shape shape = d.Sizes(d.Int(0, 2));
  shape.push_back(d.Int(1, 5));
  const TensorType features = {dtype, {shape.back()}};
  return {{d.Values({dtype, shape}), d.Values(features), d.Values(features)},
          [](const Tensors& x) { return LayerNorm(x[0], x[1], x[2], kCaseEpsilon); }};
}

OpExample DrawRmsNorm(Draws& d, DType dtype) {
  Shape shape = d.Sizes(d.Int(0, 2));
  shape.push_back(d.Int(1, 5));
  return {{d.Values({dtype, shape}), d.Values({dtype, {shape.back()}})},
          [](const Tensors& x) { return RmsNorm(x[0], x[1], kCaseEpsilon); }};
}

OpExample DrawBatchNorm(Draws& d, DType dtype) {
  Shape shape = {d.Int(1, 4), d.Size()};
  if (d.Flip()) shape.insert(shape.end(), {d.Int(1, 3), d.Int(1, 3)});
  const TensorType channels = {dtype, {shape[1]}};
  return {{d.Values({dtype, shape}), d.Values(channels), d.Values(channels)},
          [](const Tensors& x) { return BatchNorm(x[0], x[1], x[2], kCaseEpsilon).y; }};
}

OpExample DrawSoftmax(Draws& d, DType dtype) {
  return {{d.Values({dtype, {d.Size(), d.Size(), d.Int(1, 5)}})},
          [](const Tensors& x) { return Softmax(x[0]); }};
}

OpCase AttentionCase(const std::string& name, double dropout) {
  return {name, [=](Draws& d, DType dtype) -> OpExample {
            const Shape q = {d.Size(), d.Int(1, 3), d.Size(), d.Int(1, 3)};
            const TensorType keys = {dtype, {q[0], q[1], d.Int(1, 4), q[3]}};
            const AttentionOptions options = {d.Flip(), dropout};
            return {{d.Values({dtype, q}), d.Values(keys), d.Values(keys),
                     d.Values(RandomScope::KeyType(), 0, 99)},
                    [=](const Tensors& x) {
                      const RandomScope random(x[3]);
                      return Attention(x[0], x[1], x[2], options);
                    }};
          }};
}

OpExample DrawCrossEntropy(Draws& d, DType dtype) {
  const Shape targets = d.Sizes(d.Int(1, 2));
  Shape logits = targets;
  logits.push_back(d.Int(1, 5));
  return {{d.Values({dtype, logits}), d.Values({DType::kI32, targets}, -1.5, 5)},
          [](const Tensors& x) { return CrossEntropy(x[0], x[1]); }};
}

OpExample DrawDropout(Draws& d, DType dtype) {
  return {{d.Values({dtype, d.Sizes(d.Int(0, 3))}), d.Values(RandomScope::KeyType(), 0, 99)},
          [](const Tensors& x) {
            const RandomScope random(x[1]);
            return Dropout(x[0], 0.4);
          }};
}

OpExample DrawSlicing(Draws& d, DType dtype) {
  const int64_t step = d.Int(1, 3) * (d.Flip() ? 1 : -1);
  const auto mode = static_cast<PadMode>(d.Int(0, 3));
  const int64_t before = d.Int(-1, 3);
  return {{d.Values({dtype, {d.Size(), 7, 2}})}, [=](const Tensors& x) {
            const Tensor chosen = StridedSlice(x[0], 1, step > 0 ? 0 : 6, 3, step);
            return Triangle(CumSum(Pad(chosen, 1, before, 2, mode), 1), Half::kUpper, -2) *
                   Literal({dtype, {2}}, {0.5, -3});
          }};
}

OpExample DrawIndexing(Draws& d, DType dtype) {
  const int64_t count = d.Size();
  const TensorType indices = {DType::kI64, {count}};
  return {{d.Values({dtype, {3, 2, 2}}), d.Values(indices, -3, 3), d.Values(indices, -2, 2),
           d.Values({dtype, {count, 2}})},
          [](const Tensors& x) {
            const Tensor put = IndexPut(x[0], {x[1], x[2]}, x[3]);
            return Take(IndexAdd(put, {x[2], x[2]}, Index(x[0], {x[1], x[2]})), 1, x[2]);
          }};
}

OpExample DrawWindows(Draws& d, DType dtype) {
  const int64_t axes = d.Int(1, 3);
  Shape image = {2, 2};
  Shape filter = {2, 1};
  Pooling pooling = {d.Flip() ? kernel::PoolMode::kMax : kernel::PoolMode::kAverage,
                     Shape(axes, 2),
                     {},
                     d.Flip(),
                     d.Flip()};
  Sliding& sliding = pooling.sliding;
  for (int64_t i = 0; i < axes; ++i) {
    image.push_back(3);
    filter.push_back(2);
    sliding.stride.push_back(d.Int(1, 2));
    sliding.dilation.push_back(d.Int(1, 2));
    sliding.before.push_back(d.Int(0, 1));
    sliding.after.push_back(d.Int(0, 1));
  }
  const int64_t kind = d.Int(0, 2);
  return {{d.Values({dtype, image}), d.Values({dtype, filter}), d.Values({dtype, {2}})},
          [=](const Tensors& x) {
            if (kind == 0) return PoolWindows(x[0], pooling);
            return (kind == 1 ? Convolve : ConvolveTransposed)(x[0], x[1], x[2], pooling.sliding,
                                                               2);
          }};
}

}  // namespace

std::vector<OpCase> OpCases() {
  return {
      UnaryCase("neg", operator-),
      UnaryCase("abs", Abs),
      UnaryCase("sqrt", Sqrt, 0.2),
      UnaryCase("exp", Exp),
      UnaryCase("log", Log, 0.2),
      UnaryCase("log1p", Log1p, -0.8),
      UnaryCase("sin", Sin),
      UnaryCase("cos", Cos),
      UnaryCase("relu", Relu),
      UnaryCase("tanh", Tanh),
      UnaryCase("sigmoid", Sigmoid),
      UnaryCase("silu", Silu),
      UnaryCase("gelu", Gelu),
      UnaryCase("gelu_tanh", GeluTanh),
      BinaryCase("add", operator+),
      BinaryCase("sub", operator-),
      BinaryCase("mul", operator*),
      BinaryCase("div", operator/, 0.2),
      BinaryCase("pow", Pow, 0.2),
      BinaryCase("maximum", Maximum),
      BinaryCase("minimum", Minimum),
      {"where", DrawWhere},
      {"cast", DrawCast},
      {"reshape", DrawReshape},
      {"split_and_concat", DrawSplitAndConcat},
      ReductionCase("sum", Sum, 0),
      ReductionCase("mean", Mean, 1),
      ReductionCase("max", Max, 1),
      {"argmax", DrawArgMax},
      {"gather", DrawGather},
      {"matmul", DrawMatmul},
      {"affine", DrawAffine},
      {"conv", DrawConv},
      PoolCase("max_pool", kernel::PoolMode::kMax),
      PoolCase("avg_pool", kernel::PoolMode::kAverage),
      {"layer_norm", DrawLayerNorm},
      {"rms_norm", DrawRmsNorm},
      {"batch_norm", DrawBatchNorm},
      {"softmax", DrawSoftmax},
      AttentionCase("attention", 0),
      AttentionCase("attention_with_dropout", 0.3),
      {"cross_entropy", DrawCrossEntropy},
      {"dropout", DrawDropout},
      UnaryCase("erf", Erf),
      UnaryCase("log_softmax",
                [](const Tensor& x) { return LogSoftmax(Pad(Unsqueeze(x, 0), 0, 1, 1), 0); }),
      UnaryCase("expm1", Expm1),
      UnaryCase("softplus", Softplus),
      ReductionCase("min", Min, 1),
      ReductionCase("prod", Prod, 0),
      ReductionCase("log_sum_exp", LogSumExp, 1),
      {"slicing", DrawSlicing},
      {"indexing", DrawIndexing},
      {"windows", DrawWindows},
  };
}

}  // namespace lockstep
