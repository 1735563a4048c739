#include "python/src/eager_forms.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "engine/ops/composed.h"
#include "engine/tensor/context.h"
#include "engine/tensor/eager.h"
#include "engine/tensor/tape.h"
#include "kernels/host_device.h"

namespace lockstep::python {
namespace {

const OpDef kClamp = {
    .name = "clamp",
    .infer = [](const OpCall& call) { return call.inputs; },
    .gradient = [](const GradientArgs& g) -> Tensors {
      const Tensor& x = g.inputs[0];
      return {
          Where(LessEqual(g.attributes.Real("low"), x) * LessEqual(x, g.attributes.Real("high")),
                g.output_grad, 0)};
    },
    .kernel = [](const OpCall& call) -> kernel::Any {
      const DType dtype = call.inputs[0].dtype;
      Expr expr;
      const int x = expr.Input(0, dtype);
      const int raised =
          expr.Add(ExprOp::kMax, dtype, {x, expr.Constant(call.attributes.Real("low"), dtype)});
      expr.results = {expr.Add(ExprOp::kMin, dtype,
                               {raised, expr.Constant(call.attributes.Real("high"), dtype)})};
      return kernel::Elementwise{expr};
    },
};

// Appends the first input less the second.
int AppendDifference(Expr& expr, DType dtype) {
  const int x = expr.Input(0, dtype);
  return expr.Add(ExprOp::kSub, dtype, {x, expr.Input(1, dtype)});
}

// (x, its maxima) -> the sums of exp(x - maximum) along "axis".
const OpDef kSumOfExponentials = {
    .name = "sum_of_exponentials",
    .inputs = {2},
    .infer =
        [](const OpCall& call) {
          Types sums = {call.inputs[0]};
          sums[0].shape[call.attributes.Int("axis")] = 1;
          return sums;
        },
    .kernel = [](const OpCall& call) -> kernel::Any {
      const DType dtype = call.inputs[0].dtype;
      Expr expr;
      expr.results = {expr.Add(ExprOp::kExp, dtype, {AppendDifference(expr, dtype)})};
      return kernel::Reduce{kernel::Reduction::kSum, expr};
    },
};

// (x, its maxima, the logarithms of those sums). Only x has a gradient, which is the whole one.
const OpDef kLogSoftmax = {
    .name = "log_softmax",
    .inputs = {3},
    .infer = [](const OpCall& call) { return Types{call.inputs[0]}; },
    .gradient = [](const GradientArgs& g) -> Tensors {
      const Tensor total = Sum(g.output_grad, {g.attributes.Int("axis")}, KeepAxes::kYes);
      return {g.output_grad - Exp(g.outputs[0]) * total};
    },
    .kernel = [](const OpCall& call) -> kernel::Any {
      const DType dtype = call.inputs[0].dtype;
      Expr expr;
      const int shifted = AppendDifference(expr, dtype);
      expr.results = {expr.Add(ExprOp::kSub, dtype, {shifted, expr.Input(2, dtype)})};
      return kernel::Elementwise{expr};
    },
};

// The greatest or least of all elements. Equal ones share the gradient.
const OpDef kExtreme = {.name = "max or min", .gradient = [](const GradientArgs& g) -> Tensors {
                          const Tensor wins =
                              Cast(Equal(g.inputs[0], g.outputs[0]), g.output_grad.dtype());
                          return {wins * (g.output_grad / Sum(wins))};
                        }};

// Of all elements.
const OpDef kVariance = {.name = "var", .gradient = [](const GradientArgs& g) -> Tensors {
                           const Tensor& x = g.inputs[0];
                           const Tensor centered = x - Sum(x) / static_cast<double>(x.elements());
                           return {centered * (g.output_grad * 2 / g.attributes.Real("divisor"))};
                         }};

// Empty unless they are so few row-major floats on the host that a loop beats launching a kernel.
std::span<const float> FewFloats(const Tensor& x) {
  constexpr int64_t kMostElements = 128;
  const TensorImpl& data = x.impl();
  if (!data.storage || !data.storage->device.is_host() || x.dtype() != DType::kF32 ||
      x.elements() > kMostElements || !data.desc().IsRowMajor()) {
    return {};
  }
  return {HostAddress<float>(data.buffer()), static_cast<size_t>(x.elements())};
}

// It keeps NaN, as the kernels do.
float ExtremeOf(std::span<const float> values, Extreme which) {
  float best = values[0];
  for (const float value : values) {
    if (std::isnan(value) || (which == Extreme::kMax ? value > best : value < best)) best = value;
  }
  return best;
}

Tensor LogSoftmaxOfFew(const Tensor& x, std::span<const float> values) {
  Tensor y = eager::Allocate(x.impl().storage->device, x.impl().desc());
  float* out = HostAddress<float>(y.impl().buffer());
  for (const size_t length = x.size(-1); !values.empty(); values = values.subspan(length)) {
    const float largest = ExtremeOf(values.first(length), Extreme::kMax);
    float sum = 0;
    for (const float value : values.first(length)) sum += std::exp(value - largest);
    const float log_sum = std::log(sum);
    for (const float value : values.first(length)) *out++ = value - largest - log_sum;
  }
  if (x.requires_grad()) RecordOnTape(kLogSoftmax, {{"axis", x.rank() - 1}}, {x}, {y});
  return y;
}

// For a fresh result, which nothing else refers to.
Tensor Stretched(Tensor reduced, int64_t axis, int64_t size) {
  reduced.impl().type.shape[axis] = size;
  reduced.impl().strides[axis] = 0;
  return reduced;
}

}  // namespace

Tensor SumInOneStep(const Tensor& x, const Axes& axes, KeepAxes keep) {
  if (!x.requires_grad() || !x.impl().storage || axes.empty()) return Sum(x, axes, keep);
  Tensor sum = [&] {
    const NoGrad no_grad;
    return Sum(x, axes, keep);
  }();
  RecordOnTape(
      [shape = x.shape(), axes](const GradientArgs& g) -> Tensors {
        Shape kept = shape;
        for (const int64_t axis : axes) kept[axis] = 1;
        return {BroadcastTo(Reshape(g.output_grad, kept), shape)};
      },
      {x}, {sum});
  return sum;
}

Tensor LogSoftmaxInOneStep(const Tensor& x, int64_t axis) {
  if (!x.impl().storage) return LogSoftmax(x, axis);
  if (const auto few = FewFloats(x); !few.empty() && axis == x.rank() - 1)
    return LogSoftmaxOfFew(x, few);
  const Attributes along = {{"axis", axis}};
  Tensors inputs = {x};
  {
    const NoGrad no_grad;
    inputs.push_back(Stretched(Max(x, {axis}, KeepAxes::kYes), axis, x.size(axis)));
    inputs.push_back(
        Stretched(Log(Apply(kSumOfExponentials, inputs, along)[0]), axis, x.size(axis)));
  }
  return Apply(kLogSoftmax, inputs, along)[0];
}

Tensor ExtremeInOneStep(const Tensor& x, const Axes& axes, KeepAxes keep, Extreme which) {
  const std::span<const float> few = FewFloats(x);
  if (few.empty() || keep == KeepAxes::kYes || axes != AxesBetween(0, x.rank())) {
    return which == Extreme::kMax ? Max(x, axes, keep) : Min(x, axes, keep);
  }
  Tensor best = eager::Repeated({DType::kF32, {}}, ExtremeOf(few, which));
  if (x.requires_grad()) RecordOnTape(kExtreme, {}, {x}, {best});
  return best;
}

Tensor VarianceInOneStep(const Tensor& x, const Axes& axes, KeepAxes keep, double count,
                         double divisor) {
  const std::span<const float> few = FewFloats(x);
  if (few.empty() || keep == KeepAxes::kYes || axes != AxesBetween(0, x.rank())) {
    const Tensor centered = x - SumInOneStep(x, axes, KeepAxes::kYes) / count;
    return SumInOneStep(Square(centered), axes, keep) / divisor;
  }
  const double mean = std::accumulate(few.begin(), few.end(), 0.0) / count;
  double squares = 0;
  for (const float value : few) squares += (value - mean) * (value - mean);
  Tensor variance = eager::Repeated({DType::kF32, {}}, squares / divisor);
  if (x.requires_grad()) RecordOnTape(kVariance, {{"divisor", divisor}}, {x}, {variance});
  return variance;
}

bool FillRows(const Tensor& x, const Tensor& rows, double value) {
  const TensorImpl& numbers = rows.impl();
  if (FewFloats(x).empty() || x.rank() == 0 || x.requires_grad() || !numbers.storage ||
      !numbers.storage->device.is_host() || rows.dtype() != DType::kI64 ||
      !numbers.desc().IsRowMajor()) {
    return false;
  }
  // A copy, since borrowed memory may be x's too.
  const int64_t* listed = HostAddress<int64_t>(numbers.buffer());
  const std::vector chosen(listed, listed + rows.elements());
  const int64_t count = x.size(0);
  if (std::ranges::any_of(chosen, [&](int64_t row) { return row < -count || row >= count; }))
    return false;
  const int64_t width = x.elements() / count;
  float* first = HostAddress<float>(x.impl().buffer());
  for (const int64_t row : chosen)
    std::fill_n(first + (row < 0 ? row + count : row) * width, width, static_cast<float>(value));
  ++x.impl().storage->version;
  return true;
}

Tensor ClampInOneStep(const Tensor& x, double low, double high) {
  return Apply(kClamp, {x}, {{"low", low}, {"high", high}})[0];
}

}  // namespace lockstep::python
