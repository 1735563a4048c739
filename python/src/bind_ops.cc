// Functions of one tensor, and reductions.
#include <algorithm>

#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/tensor/context.h"
#include "engine/tensor/tape.h"
#include "engine/tensor/trace.h"
#include "kernels/base/error.h"
#include "nanobind/stl/optional.h"
#include "python/src/arguments.h"
#include "python/src/host_functions.h"

namespace lockstep::python {
namespace {

Tensor AsReal(const Tensor& x) { return Cast(x, std::max(x.dtype(), DType::kF32)); }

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

void RequireElements(const Tensor& x, const Axes& axes) {
  for (int64_t axis : axes) {
    if (x.size(axis) == 0)
      throw BadInput("axis ", axis, " of ", ToString(x.type()), " has no element to choose");
  }
}

// With data, the tape gets one entry instead of a sum and a reshape.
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

// One kernel, for floats with data. A job fuses the plain form itself.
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

// Nothing if that kernel does not apply.
std::optional<Variable> ClampAtOnce(const Variable& x, double low, double high) {
  if (!IsFloat(x.type().dtype) || Trace::Current() != nullptr) return std::nullopt;
  return Compute(x, [&](const Tensor& input) {
    return Apply(kClamp, {input}, {{"low", low}, {"high", high}})[0];
  });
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
}

void BindReductions(nb::module_& module) {
  using Reduction = std::pair<const char*, Tensor (*)(const Tensor&, const Axes&, KeepAxes)>;
  for (const Reduction& reduction : std::initializer_list<Reduction>{
           {"sum", SumInOneStep},
           {"prod",
            [](const Tensor& x, const Axes& axes, KeepAxes keep) {
              return Prod(Cast(x, std::max(x.dtype(), DType::kI64)), axes, keep);
            }},
           {"mean", [](const Tensor& x, const Axes& axes,
                       KeepAxes keep) { return Mean(AsReal(x), axes, keep); }},
           {"logsumexp", [](const Tensor& x, const Axes& axes,
                            KeepAxes keep) { return LogSumExp(AsReal(x), axes, keep); }},
           {"amax",
            [](const Tensor& x, const Axes& axes, KeepAxes keep) {
              RequireElements(x, axes);
              return Max(x, axes, keep);
            }},
           {"amin", [](const Tensor& x, const Axes& axes, KeepAxes keep) {
              RequireElements(x, axes);
              return Min(x, axes, keep);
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
  using AlongAxis = std::pair<const char*, Tensor (*)(const Tensor&, int64_t)>;
  for (const AlongAxis& along : std::initializer_list<AlongAxis>{
           {"argmax", ArgMax},
           {"argmin", ArgMin},
           {"flip", Flip},
           {"cumsum",
            [](const Tensor& x, int64_t axis) {
              return CumSum(Cast(x, std::max(x.dtype(), DType::kI64)), axis);
            }},
           {"softmax", [](const Tensor& x, int64_t axis) { return Softmax(AsReal(x), axis); }},
           {"log_softmax",
            [](const Tensor& x, int64_t axis) { return LogSoftmax(AsReal(x), axis); }}}) {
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
