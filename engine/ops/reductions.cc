// In a graph a reduction keeps its axes, with size 1.
#include <algorithm>
#include <numeric>

#include "engine/ops/definition.h"
#include "engine/tensor/tensor_impl.h"

namespace lockstep {
namespace {

Types InferReduction(const OpCall& call) {
  TensorType result = call.inputs[0];
  for (int64_t axis : call.attributes.Ints("axes")) {
    Expect(call, axis >= 0 && axis < std::ssize(result.shape), "axes of the input");
    result.shape[axis] = 1;
  }
  return {result};
}

template <kernel::Reduction kReduction>
kernel::Any ReductionKernel(const OpCall& call) {
  return kernel::Reduce{kReduction, Expr::Identity(call.inputs[0].dtype)};
}

const OpDef& kSum = RegisterOp({
    .name = "sum",
    .infer = InferReduction,
    .gradient = [](const GradientArgs& g) -> Tensors {
      return {BroadcastTo(g.output_grad, g.inputs[0].shape())};
    },
    .sharding = [](const OpCall& call) -> ShardingRule {
      return {AlignedDims(call).inputs, AlignedDims(call, call.attributes.Ints("axes")).outputs};
    },
    .linear = true,
    .kernel = ReductionKernel<kernel::Reduction::kSum>,
});

// With "pieces", which only the partitioner sets, the first axis holds the maximum of each shard.
const OpDef& kMax = RegisterOp({
    .name = "max",
    .infer =
        [](const OpCall& call) {
          Types result = InferReduction(call);
          if (call.attributes.Has("pieces"))
            result[0].shape[call.attributes.Ints("axes").at(0)] = call.attributes.Int("pieces");
          return result;
        },
    .gradient = [](const GradientArgs& g) -> Tensors {
      const Tensor wins = Cast(Equal(g.inputs[0], g.outputs[0]), g.output_grad.dtype());
      return {wins * (g.output_grad / Sum(wins, g.attributes.Ints("axes"), KeepAxes::kYes))};
    },
    .sharding = [](const OpCall& call) { return AlignedDims(call, call.attributes.Ints("axes")); },
    .localize = [](Attributes& attributes, const Types& /*shards*/,
                   const Shape& /*origin*/) { attributes.Set("pieces", 1); },
    .kernel = ReductionKernel<kernel::Reduction::kMax>,
});

const OpDef& kArgMax = RegisterOp({
    .name = "argmax",
    .infer = [](const OpCall& call) -> Types {
      Shape shape = call.inputs[0].shape;
      Expect(call, shape[AxisOf(call)] > 0, "an axis that is not empty");
      shape[AxisOf(call)] = 1;
      return {{DType::kI64, shape}};
    },
    .sharding =
        [](const OpCall& call) {
          ShardingRule rule = AlignedDims(call, {AxisOf(call)});
          rule.inputs[0][AxisOf(call)] = 'A';
          return rule;
        },
    .kernel = [](const OpCall& call) -> kernel::Any { return kernel::ArgMax{AxisOf(call)}; },
    .composed = [](const Tensors& in, const Attributes& attributes) -> Tensors {
      const Tensor& x = in[0];
      const int64_t axis = attributes.Int("axis");
      Shape along(x.rank(), 1);
      along[axis] = x.size(axis);
      const Tensor wins = Maximum(Equal(x, Max(x, {axis}, KeepAxes::kYes)), NotEqual(x, x));
      const Tensor places = Where(wins, Reshape(Iota(DType::kI64, along[axis]), along),
                                  static_cast<double>(along[axis]));
      return {-Max(-places, {axis}, KeepAxes::kYes)};
    },
});

// Sorted, and counted from the front.
Axes CheckedAxes(const Tensor& x, Axes axes) {
  for (int64_t& axis : axes) axis = x.Axis(axis);
  std::sort(axes.begin(), axes.end());
  if (std::adjacent_find(axes.begin(), axes.end()) != axes.end()) {
    throw BadInput("an axis is repeated in ", ToString(axes));
  }
  return axes;
}

// For a result that nothing else refers to yet.
Tensor DropAxes(const Tensor& x, const Axes& axes) {
  if (TensorImpl& data = x.impl(); data.storage && !x.requires_grad()) {
    for (size_t i = axes.size(); i-- > 0;) {
      data.type.shape.erase(data.type.shape.begin() + axes[i]);
      data.strides.erase(data.strides.begin() + axes[i]);
    }
    return x;
  }
  Shape shape = x.shape();
  for (size_t i = axes.size(); i-- > 0;) shape.erase(shape.begin() + axes[i]);
  return Reshape(x, shape);
}

Tensor ApplyReduction(const OpDef& op, const Tensor& x, const Axes& axes, KeepAxes keep) {
  if (axes.empty()) return x;
  const Axes checked = CheckedAxes(x, axes);
  const Tensor reduced = Apply(op, {x}, {{"axes", checked}})[0];
  return keep == KeepAxes::kYes ? reduced : DropAxes(reduced, checked);
}

}  // namespace

Tensor Sum(const Tensor& x) {
  Axes all(x.rank());
  std::iota(all.begin(), all.end(), 0);
  return Sum(x, all);
}

Tensor Sum(const Tensor& x, const Axes& axes, KeepAxes keep) {
  return ApplyReduction(kSum, Cast(x, std::max(x.dtype(), DType::kI64)), axes, keep);
}

Tensor Mean(const Tensor& x, const Axes& axes, KeepAxes keep) {
  double count = 1;
  for (int64_t axis : axes) count *= static_cast<double>(x.size(axis));
  return Sum(x, axes, keep) / count;
}

Tensor Max(const Tensor& x, const Axes& axes, KeepAxes keep) {
  return ApplyReduction(kMax, x, axes, keep);
}

Tensor ArgMax(const Tensor& x, int64_t axis) {
  return DropAxes(Apply(kArgMax, {x}, {{"axis", x.Axis(axis)}})[0], {x.Axis(axis)});
}

}  // namespace lockstep
