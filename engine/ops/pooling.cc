#include <limits>

#include "engine/ops/definition.h"

namespace lockstep {
namespace {

using kernel::PoolMode;

kernel::Pool PoolOf(const OpCall& call, PoolMode mode) {
  return {mode, PairOf(call.attributes, "size"), WindowOf(call.attributes)};
}

TensorType PoolResult(const OpCall& call, const TensorType& x) {
  const auto [mode, size, window] = PoolOf(call, PoolMode::kMax);
  Expect(call, IsFloatOfRank(x, 4), "images [batch,channels,height,width]");
  if (2 * window.padding[0] > size[0] || 2 * window.padding[1] > size[1]) {
    throw BadInput("the padding is more than half of the window");
  }
  return {x.dtype, SlideWindow(x.shape, x.shape[1], size, window)};
}

Types InferPool(const OpCall& call) { return {PoolResult(call, call.inputs[0])}; }

Types InferPoolGrad(const OpCall& call, const TensorType& x) {
  Expect(call, PoolResult(call, x) == call.inputs[0], "the gradient of that pooling");
  return {x};
}

ShardingRule PoolSharding(const OpCall& call) { return AlignedDims(call, {2, 3}); }

template <PoolMode kMode>
kernel::Any PoolKernel(const OpCall& call) {
  return PoolOf(call, kMode);
}

template <PoolMode kMode>
kernel::Any PoolGradKernel(const OpCall& call) {
  return kernel::PoolGrad{PoolOf(call, kMode)};
}

// For each window, the element of `values` that lies where `x` has its first maximum.
Tensor AtMaxima(const Tensor& values, const Tensor& x, const kernel::Pool& pool) {
  const Tensor maxima = Pool2d(x, pool);
  // Element (row, column) of every window. A depthwise convolution would turn infinities to NaN.
  const auto picked = [&](Tensor image, double padding, std::array<int64_t, 2> place) {
    for (int i = 0; i < 2; ++i) {
      const int64_t stride = pool.window.stride[i];
      const int64_t windows = maxima.size(2 + i);
      TensorType edge = image.type();
      edge.shape[2 + i] = pool.window.padding[i] + stride;
      image = Concat({Full(edge, padding), image, Full(edge, padding)}, 2 + i);
      image = Slice(image, 2 + i, stride + place[i], stride + place[i] + windows * stride);
      Shape grouped = image.shape();
      grouped[2 + i] = windows;
      const Shape result = grouped;
      grouped.insert(grouped.begin() + 3 + i, stride);
      image = Reshape(Slice(Reshape(image, grouped), 3 + i, 0, 1), result);
    }
    return image;
  };
  Tensor result = Full(maxima.type(), 0);
  for (int64_t place = pool.size[0] * pool.size[1]; place-- > 0;) {
    const std::array<int64_t, 2> at = {place / pool.size[1], place % pool.size[1]};
    const Tensor wins = Equal(picked(x, std::numeric_limits<double>::quiet_NaN(), at), maxima);
    result = Where(wins, picked(values, 0, at), result);
  }
  return result;
}

// (dy, x).
const OpDef& kMaxPoolGrad = RegisterOp({
    .name = "max_pool_grad",
    .inputs = {2},
    .infer = [](const OpCall& call) { return InferPoolGrad(call, call.inputs[1]); },
    .gradient = [](const GradientArgs& g) -> Tensors {
      return {AtMaxima(g.output_grad, g.inputs[1],
                       {PoolMode::kMax, PairOf(g.attributes, "size"), WindowOf(g.attributes)})};
    },
    .precision = Precision::kFollows,
    .sharding = PoolSharding,
    .kernel = PoolGradKernel<PoolMode::kMax>,
});

const OpDef& kMaxPool = RegisterOp({
    .name = "max_pool",
    .infer = InferPool,
    .gradient =
        [](const GradientArgs& g) {
          return Apply(kMaxPoolGrad, {g.output_grad, g.inputs[0]}, g.attributes);
        },
    .precision = Precision::kFollows,
    .sharding = PoolSharding,
    .kernel = PoolKernel<PoolMode::kMax>,
});

// (dy), for an input whose height and width are "image".
const OpDef& kAvgPoolGrad = RegisterOp({
    .name = "avg_pool_grad",
    .infer =
        [](const OpCall& call) {
          const TensorType& dy = call.inputs[0];
          Expect(call, IsFloatOfRank(dy, 4), "an operand of rank 4");
          const auto [height, width] = PairOf(call.attributes, "image");
          return InferPoolGrad(call, {dy.dtype, {dy.shape[0], dy.shape[1], height, width}});
        },
    .gradient = [](const GradientArgs& g) -> Tensors {
      return {Pool2d(g.output_grad,
                     {PoolMode::kAverage, PairOf(g.attributes, "size"), WindowOf(g.attributes)})};
    },
    .precision = Precision::kFollows,
    .sharding = PoolSharding,
    .kernel = PoolGradKernel<PoolMode::kAverage>,
});

const OpDef& kAvgPool = RegisterOp({
    .name = "avg_pool",
    .infer = InferPool,
    .gradient =
        [](const GradientArgs& g) {
          Attributes attributes = g.attributes;
          attributes.Set("image", Shape{g.inputs[0].size(2), g.inputs[0].size(3)});
          return Apply(kAvgPoolGrad, {g.output_grad}, attributes);
        },
    .precision = Precision::kFollows,
    .sharding = PoolSharding,
    .kernel = PoolKernel<PoolMode::kAverage>,
});

}  // namespace

Tensor Pool2d(const Tensor& x, const kernel::Pool& pool) {
  Attributes attributes = WindowAttributes(pool.window);
  attributes.Set("size", Shape{pool.size[0], pool.size[1]});
  return Apply(pool.mode == PoolMode::kMax ? kMaxPool : kAvgPool, {x}, attributes)[0];
}

}  // namespace lockstep
