// Functions of one tensor, and reductions.
#include <algorithm>

#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/tensor/context.h"
#include "engine/tensor/trace.h"
#include "kernels/base/error.h"
#include "nanobind/stl/optional.h"
#include "python/src/arguments.h"
#include "python/src/eager_forms.h"
#include "python/src/host_functions.h"

namespace lockstep::python {
namespace {

Tensor Negative(const Tensor& x) {
  if (x.dtype() == DType::kBool) throw BadInput("a bool has no negative. Use ~");
  return -x;
}

// All of them for None. A scalar counts as having one axis, which there is no need to reduce.
Axes AxesOf(nb::handle dim, const Variable& x) {
  if (dim.is_none()) return AxesBetween(0, std::ssize(x.type().shape));
  Axes axes = IntegersOf(dim);
  const size_t rank = x.type().shape.size();
  for (int64_t& axis : axes) axis = AxisAmong(axis, std::max<size_t>(rank, 1));
  if (rank == 0) axes.clear();
  return axes;
}

double CountAlong(const Tensor& x, const Axes& axes) {
  double count = 1;
  for (int64_t axis : axes) count *= static_cast<double>(x.size(axis));
  return count;
}

Variable Variance(const Variable& x, nb::handle dim, bool keep, double correction) {
  const Axes axes = AxesOf(dim, x);
  return Compute(x, [&](const Tensor& input) {
    const double count = CountAlong(input, axes);
    return VarianceInOneStep(AsReal(input), axes, static_cast<KeepAxes>(keep), count,
                             std::max(count - correction, 0.0));
  });
}

void RequireElements(const Tensor& x, const Axes& axes) {
  for (int64_t axis : axes) {
    if (x.size(axis) == 0)
      throw BadInput("axis ", axis, " of ", ToString(x.type()), " has no element to choose");
  }
}

// Nothing unless it has floats, and no trace is being made.
std::optional<Variable> ClampAtOnce(const Variable& x, double low, double high) {
  if (!IsFloat(x.type().dtype) || Trace::Current() != nullptr) return std::nullopt;
  return Compute(x, [&](const Tensor& input) { return ClampInOneStep(input, low, high); });
}

void BindFunctions(nb::module_& module) {
  using Unary = std::pair<const char*, Tensor (*)(const Tensor&)>;
  const auto function_of = [](const Unary& unary) {
    return [op = unary.second](const Variable& x) { return Compute(x, op); };
  };
  auto tensor = nb::borrow<nb::class_<Variable>>(nb::type<Variable>());
  for (const Unary& unary : std::initializer_list<Unary>{{"__neg__", Negative},
                                                         {"abs", Abs},
                                                         {"sqrt", Sqrt},
                                                         {"exp", Exp},
                                                         {"log", Log},
                                                         {"log1p", Log1p},
                                                         {"tanh", Tanh},
                                                         {"sigmoid", Sigmoid},
                                                         {"relu", Relu},
                                                         {"isfinite", IsFinite},
                                                         {"sin", host::Sin},
                                                         {"cos", host::Cos},
                                                         {"erf", host::Erf},
                                                         {"expm1", host::Expm1},
                                                         {"floor", host::Floor},
                                                         {"ceil", host::Ceil},
                                                         {"round", host::Round},
                                                         {"trunc", host::Trunc},
                                                         {"sign", host::Sign}}) {
    tensor.def(unary.first, function_of(unary));
  }
  for (const Unary& unary : std::initializer_list<Unary>{
           {"gelu", Gelu}, {"gelu_tanh", GeluTanh}, {"silu", Silu}, {"softplus", Softplus}}) {
    module.def(unary.first, function_of(unary));
  }
  module.def("clamp", ClampAtOnce);
  module.def("fill_rows", [](const Variable& x, const Variable& rows, double value) {
    return Trace::Current() == nullptr && FillRows(x.value(), rows.value(), value);
  });
}

void BindReductions(nb::module_& module) {
  using Reduction = std::pair<const char*, Tensor (*)(const Tensor&, const Axes&, KeepAxes)>;
  for (const Reduction& reduction : std::initializer_list<Reduction>{
           {"sum", SumInOneStep},
           {"prod",
            [](const Tensor& x, const Axes& axes, KeepAxes keep) {
              return Prod(Cast(x, std::max(x.dtype(), DType::kI64)), axes, keep);
            }},
           {"mean",
            [](const Tensor& x, const Axes& axes, KeepAxes keep) {
              return SumInOneStep(AsReal(x), axes, keep) / CountAlong(x, axes);
            }},
           {"logsumexp", [](const Tensor& x, const Axes& axes,
                            KeepAxes keep) { return LogSumExp(AsReal(x), axes, keep); }},
           {"amax",
            [](const Tensor& x, const Axes& axes, KeepAxes keep) {
              RequireElements(x, axes);
              return ExtremeInOneStep(x, axes, keep, Extreme::kMax);
            }},
           {"amin", [](const Tensor& x, const Axes& axes, KeepAxes keep) {
              RequireElements(x, axes);
              return ExtremeInOneStep(x, axes, keep, Extreme::kMin);
            }}}) {
    module.def(
        reduction.first,
        [op = reduction.second](const Variable& x, nb::handle dim, bool keep) {
          const Axes axes = AxesOf(dim, x);
          return Compute(
              x, [&](const Tensor& input) { return op(input, axes, static_cast<KeepAxes>(keep)); });
        },
        nb::arg(), nb::arg().none(), nb::arg());
  }
  module.def("var", Variance, nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  using AlongAxis = std::pair<const char*, Tensor (*)(const Tensor&, int64_t)>;
  for (const AlongAxis& along : std::initializer_list<AlongAxis>{
           {"argmax", ArgMax},
           {"argmin", ArgMin},
           {"flip", Flip},
           {"cumsum",
            [](const Tensor& x, int64_t axis) {
              return host::CumSum(Cast(x, std::max(x.dtype(), DType::kI64)), axis);
            }},
           {"softmax", [](const Tensor& x, int64_t axis) { return Softmax(AsReal(x), axis); }},
           {"log_softmax",
            [](const Tensor& x, int64_t axis) { return LogSoftmaxInOneStep(AsReal(x), axis); }}}) {
    module.def(along.first, [op = along.second](const Variable& x, int64_t axis) {
      return Compute(x,
                     [&](const Tensor& input) { return op(input, AxisAmong(axis, input.rank())); });
    });
  }
}

}  // namespace

void BindOps(nb::module_& module) {
  BindFunctions(module);
  BindReductions(module);
}

}  // namespace lockstep::python
