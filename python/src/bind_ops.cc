// Functions of one tensor, reductions, and what moves elements about.
#include <algorithm>

#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/tensor/context.h"
#include "kernels/base/error.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/vector.h"
#include "python/src/arguments.h"
#include "python/src/errors.h"
#include "python/src/host_functions.h"

namespace lockstep::python {
namespace {

// Runs `op` on the variable's device. The engine computes some bf16 results in f32.
template <typename Op>
Variable Compute(const Variable& x, const Op& op) {
  const DeviceScope on_device(x.device());
  const Tensor input = x.operand();
  const Tensor result = op(input);
  const bool widened = input.dtype() == DType::kBf16 && result.dtype() == DType::kF32;
  return Apart(widened ? Cast(result, DType::kBf16) : result, input);
}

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
}

void BindReductions(nb::module_& module) {
  using Reduction = std::pair<const char*, Tensor (*)(const Tensor&, const Axes&, KeepAxes)>;
  for (const Reduction& reduction : std::initializer_list<Reduction>{
           {"sum", Sum},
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

Tensors OperandsOf(const std::vector<Variable>& variables) {
  Tensors operands;
  operands.reserve(variables.size());
  for (const Variable& variable : variables) operands.push_back(variable.operand());
  return operands;
}

// A traced index cannot be checked: out of range, it reads zeros and writes nothing.
void CheckIndices(const Variable& indices, int64_t lowest, int64_t size) {
  const DType dtype = indices.type().dtype;
  if (dtype != DType::kI32 && dtype != DType::kI64) {
    Raise(PyExc_IndexError, "indices must be int32 or int64, not ", NameOf(dtype));
  }
  if (indices.is_traced()) return;
  for (const double index : indices.value().ToVector()) {
    if (index >= static_cast<double>(lowest) && index < static_cast<double>(size)) continue;
    Raise(PyExc_IndexError, "index ", static_cast<int64_t>(RoundTo(DType::kI64, index)),
          " is out of range for an axis of size ", size);
  }
}

Tensors CheckedIndices(const Variable& x, const std::vector<Variable>& indices) {
  const Shape shape = x.type().shape;
  if (indices.empty() || indices.size() > shape.size()) {
    Raise(PyExc_IndexError, ToString(x.type()), " cannot take ", indices.size(), " indices");
  }
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    CheckIndices(indices[axis], -shape[axis], shape[axis]);
    CheckRank(indices[axis].type().shape.size() + shape.size() - indices.size());
  }
  return OperandsOf(indices);
}

void BindMoves(nb::module_& module) {
  module.def("concat", [](const std::vector<Variable>& parts, int64_t axis) {
    if (parts.empty()) throw BadInput("there is nothing to concatenate");
    const DeviceScope on_device(parts[0].device());
    Tensors operands = OperandsOf(parts);
    const DType dtype = std::ranges::max(operands, {}, &Tensor::dtype).dtype();
    for (Tensor& operand : operands) operand = Cast(operand, dtype);
    return Variable(Concat(operands, AxisAmong(axis, operands[0].rank())));
  });
  module.def("triangle", [](const Variable& x, bool upper, int32_t diagonal) {
    return Compute(x, [&](const Tensor& input) {
      return Triangle(input, static_cast<Half>(upper), diagonal);
    });
  });
  module.def("pad", [](const Variable& x, int64_t axis, int32_t before, int32_t after,
                       const std::string& mode, double value) {
    constexpr auto kModes =
        std::to_array<std::string_view>({"constant", "reflect", "replicate", "circular"});
    const auto* found = std::ranges::find(kModes, mode);
    if (found == kModes.end()) throw BadInput("unknown padding \"", mode, "\"");
    return Compute(x, [&](const Tensor& input) {
      return Pad(input, AxisAmong(axis, input.rank()), before, after,
                 static_cast<PadMode>(found - kModes.begin()), value);
    });
  });
  module.def("index", [](const Variable& x, const std::vector<Variable>& indices) {
    return Compute(x,
                   [&](const Tensor& input) { return Index(input, CheckedIndices(x, indices)); });
  });
  module.def("index_put", [](const Variable& x, const std::vector<Variable>& indices,
                             const Variable& values, bool add) {
    return Compute(x, [&](const Tensor& input) {
      return (add ? IndexAdd : IndexPut)(input, CheckedIndices(x, indices),
                                         Cast(values.operand(), input.dtype()));
    });
  });
  module.def("embedding", [](const Variable& table, const Variable& indices) {
    return Compute(table, [&](const Tensor& input) {
      CheckIndices(indices, 0, input.size(0));
      CheckRank(indices.type().shape.size() + 1);
      return Gather(input, indices.operand());
    });
  });
}

}  // namespace

void BindOps(nb::module_& module) {
  BindFunctions(module);
  BindReductions(module);
  BindMoves(module);
}

}  // namespace lockstep::python
