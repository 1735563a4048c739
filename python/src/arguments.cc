#include "python/src/arguments.h"

#include <algorithm>
#include <cmath>

#include "engine/tensor/eager.h"
#include "engine/tensor/trace.h"
#include "kernels/base/error.h"
#include "python/src/errors.h"

namespace lockstep::python {
namespace {

bool IsTupleOrList(nb::handle object) {
  return PyTuple_Check(object.ptr()) || PyList_Check(object.ptr());
}

std::optional<Term> PlainTermOf(nb::handle object, Device& device) {
  if (const Variable* variable = AsVariable(object)) return TermOf(*variable);
  if (PyFloat_Check(object.ptr())) return Term{{}, PyFloat_AsDouble(object.ptr()), DType::kF32};
  if (!PyLong_Check(object.ptr())) return std::nullopt;
  const double number = PyLong_AsDouble(object.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  if (std::abs(number) >= 0x1p53 && Trace::Current() == nullptr) {
    // A double has lost its last bits.
    int overflow = 0;
    const int64_t exact = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
    if (overflow == 0) {
      const Tensor scalar = eager::Allocate(device, {DType::kI64});
      device.Write(scalar.impl().buffer(), std::as_bytes(std::span(&exact, 1)));
      return Term{scalar, number, DType::kI64, Term::Weight::kScalarTensor};
    }
  }
  return Term{{}, number, PyBool_Check(object.ptr()) ? DType::kBool : DType::kI64};
}

}  // namespace

const Variable* AsVariable(nb::handle object) {
  static auto* const type = reinterpret_cast<PyTypeObject*>(nb::type<Variable>().ptr());
  if (!PyObject_TypeCheck(object.ptr(), type) || !nb::inst_ready(object)) return nullptr;
  return nb::inst_ptr<Variable>(object);
}

int64_t IntegerOf(nb::handle object) {
  const int64_t value = PyNumber_AsSsize_t(object.ptr(), PyExc_IndexError);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

std::vector<int64_t> IntegersOf(nb::handle object) {
  nb::object items = nb::borrow(object);
  if (PyTuple_Check(items.ptr()) && PyTuple_Size(items.ptr()) == 1) {
    items = nb::borrow(PyTuple_GetItem(items.ptr(), 0));
  }
  if (!IsTupleOrList(items) && !PyRange_Check(items.ptr())) return {IntegerOf(items)};
  CheckRank(nb::len(items));
  const nb::tuple tuple(items);
  std::vector<int64_t> values(tuple.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = IntegerOf(tuple[i]);
  return values;
}

Shape ShapeOf(nb::handle object) {
  Shape shape = IntegersOf(object);
  CheckShape(shape);
  return shape;
}

void CheckRank(size_t rank) {
  if (rank > kMostAxes) throw BadInput("a tensor has at most ", kMostAxes, " axes, not ", rank);
}

int64_t AxisAmong(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count)
    Raise(PyExc_IndexError, "there is no axis ", axis, " among ", rank);
  return axis < 0 ? axis + count : axis;
}

Term TermOf(const Variable& variable) {
  Tensor tensor = variable.operand();
  const TensorType& type = tensor.type();
  return {std::move(tensor), 0, type.dtype,
          type.shape.empty() ? Term::Weight::kScalarTensor : Term::Weight::kTensor};
}

std::optional<Term> TermOf(nb::handle object, Device& device) {
  if (std::optional<Term> term = PlainTermOf(object, device)) return term;
  return PlainTermOf(
      nb::module_::import_("lockstep._creation").attr("as_operand")(object, device.name().c_str()),
      device);
}

Term RequireTerm(nb::handle object, Device& device) {
  std::optional<Term> term = TermOf(object, device);
  if (!term)
    Raise(PyExc_TypeError, "expected a tensor or a number, not ", nb::inst_name(object).c_str());
  return std::move(*term);
}

int CategoryOf(DType dtype) { return IsFloat(dtype) ? 2 : (dtype == DType::kBool ? 0 : 1); }

DType PromotedType(const Term& a, const Term& b) {
  if (a.weight == b.weight) return std::max(a.dtype, b.dtype);
  const DType heavy = a.weight > b.weight ? a.dtype : b.dtype;
  const DType light = a.weight > b.weight ? b.dtype : a.dtype;
  return CategoryOf(light) > CategoryOf(heavy) ? light : heavy;
}

}  // namespace lockstep::python
