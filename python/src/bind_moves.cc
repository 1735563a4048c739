// What copies elements to other places: joining, padding, and indexing with arrays.
#include <algorithm>
#include <array>

#include "engine/ops/indexing.h"
#include "engine/tensor/trace.h"
#include "kernels/base/error.h"
#include "kernels/host_device.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/vector.h"
#include "python/src/arguments.h"
#include "python/src/errors.h"

namespace lockstep::python {
namespace {

Tensors OperandsOf(const std::vector<Variable>& variables) {
  Tensors operands;
  operands.reserve(variables.size());
  for (const Variable& variable : variables) operands.push_back(variable.operand());
  return operands;
}

std::vector<double> IndexValues(const Tensor& indices) {
  const TensorImpl& data = indices.impl();
  if (indices.rank() != 1 || !data.storage->device.is_host()) return indices.ToVector();
  std::vector<double> values(indices.elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = LoadElement(data.type.dtype, HostAddress(data.buffer()), i * data.strides[0]);
  }
  return values;
}

// Returns whether it is known that none counts from the end. A traced index cannot be checked: out
// of range, it reads zeros and writes nothing.
bool CheckIndices(const Variable& indices, int64_t lowest, int64_t size) {
  const DType dtype = indices.type().dtype;
  if (dtype != DType::kI32 && dtype != DType::kI64) {
    Raise(PyExc_IndexError, "indices must be int32 or int64, not ", NameOf(dtype));
  }
  if (indices.is_traced()) return false;
  bool from_front = true;
  for (const double index : IndexValues(indices.value())) {
    from_front = from_front && index >= 0;
    if (index >= static_cast<double>(lowest) && index < static_cast<double>(size)) continue;
    Raise(PyExc_IndexError, "index ", static_cast<int64_t>(RoundTo(DType::kI64, index)),
          " is out of range for an axis of size ", size);
  }
  return from_front;
}

bool CheckAllIndices(const Variable& x, const std::vector<Variable>& indices) {
  const Shape shape = x.type().shape;
  if (indices.empty() || indices.size() > shape.size()) {
    Raise(PyExc_IndexError, ToString(x.type()), " cannot take ", indices.size(), " indices");
  }
  bool from_front = true;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    from_front &= CheckIndices(indices[axis], -shape[axis], shape[axis]);
    CheckRank(indices[axis].type().shape.size() + shape.size() - indices.size());
  }
  return from_front;
}

}  // namespace

Variable IndexWith(const Variable& x, const std::vector<Variable>& indices) {
  return Compute(x, [&](const Tensor& input) {
    const bool from_front = CheckAllIndices(x, indices);
    if (!from_front || indices.size() > 1 || !IsFloat(input.dtype()) ||
        Trace::Current() != nullptr) {
      return Index(input, OperandsOf(indices));
    }
    if (input.rank() == 2) return Gather(input, indices[0].operand());
    Shape shape = indices[0].type().shape;
    shape.insert(shape.end(), input.shape().begin() + 1, input.shape().end());
    return Reshape(Gather(ToMatrix(input, 1), indices[0].operand()), shape);
  });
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
  module.def("index", IndexWith);
  module.def("index_put", [](const Variable& x, const std::vector<Variable>& indices,
                             const Variable& values, bool add) {
    return Compute(x, [&](const Tensor& input) {
      CheckAllIndices(x, indices);
      return (add ? IndexAdd : IndexPut)(input, OperandsOf(indices),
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

}  // namespace lockstep::python
