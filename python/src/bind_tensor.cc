// The types `dtype` and `Tensor`, and what makes and overwrites tensors.
#include <array>
#include <bit>

#include "engine/tensor/context.h"
#include "engine/tensor/eager.h"
#include "engine/tensor/tape.h"
#include "engine/tensor/trace.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "python/src/arguments.h"
#include "python/src/devices.h"
#include "python/src/draws.h"
#include "python/src/errors.h"

namespace lockstep::python {
namespace {

nb::tuple TupleOf(const std::vector<int64_t>& numbers) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(numbers)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int64_t i = 0; i < std::ssize(numbers); ++i)
    PyTuple_SetItem(tuple.ptr(), i, PyLong_FromLongLong(numbers[i]));
  return tuple;
}

nb::object Item(const Variable& x) {
  const Tensor value = DataOf(x);
  if (value.elements() != 1) {
    throw BadInput(ToString(value.type()),
                   " is not a single value. Reduce it, as any() or sum() do");
  }
  int64_t bits = 0;
  x.device().Read(value.impl().buffer(),
                  std::as_writable_bytes(std::span(&bits, 1)).first(SizeOf(value.dtype())));
  if (value.dtype() == DType::kI64) return nb::int_(bits);
  const double number = LoadElement(value.dtype(), &bits, 0);
  if (value.dtype() == DType::kBool) return nb::bool_(number != 0);
  return IsFloat(value.dtype()) ? nb::object(nb::float_(number))
                                : nb::object(nb::int_(static_cast<int64_t>(number)));
}

// Through the host's memory.
Tensor Moved(const Tensor& tensor, Device& to) {
  Device& from = eager::Data(tensor).storage->device;
  const Tensor dense = eager::Relaid(tensor, RowMajorStrides(tensor.shape()));
  std::vector<std::byte> bytes(dense.type().bytes());
  from.Read(dense.impl().buffer(), bytes);
  Tensor moved = eager::Allocate(to, dense.impl().desc());
  to.Write(moved.impl().buffer(), bytes);
  RecordOnTape([&from](const GradientArgs& g) { return Tensors{Moved(g.output_grad, from)}; },
               {tensor}, {moved});
  return moved;
}

// A job's own keys choose the device of what is traced.
Device& DeviceFor(const std::string& name) {
  return Trace::Current() != nullptr ? Cpu() : DeviceNamed(name);
}

// As Full, but with data it needs no kernel for each value, and for a few zeros none at all.
Tensor Filled(const TensorType& type, double value) {
  if (Trace::Current() != nullptr) return Full(type, value);
  static constexpr std::array<std::byte, 4096> kZeros = {};
  if (std::bit_cast<uint64_t>(value) != 0 || type.bytes() > std::ssize(kZeros))
    return Clone(eager::Repeated(type, value));
  Device& device = DeviceScope::Current();
  Tensor zeros = eager::Allocate(device, TensorDesc::RowMajor(type.dtype, type.shape));
  device.Write(zeros.impl().buffer(), std::span(kZeros).first(type.bytes()));
  return zeros;
}

void CopyFrom(const Variable& target, nb::handle source) {
  const DeviceScope on_device(target.device());
  const Tensor before = target.value();
  const TensorType& type = before.type();
  const Term term = RequireTerm(source, target.device());
  if (!term.tensor.defined()) {
    return target.Write(Trace::Current() ? Full(type, term.number)
                                         : eager::Repeated(type, term.number));
  }
  Tensor value = term.tensor;
  const std::shared_ptr<Storage>& storage = value.impl().storage;
  if (storage && &storage->device != &target.device()) value = Moved(value, target.device());
  target.Write(BroadcastTo(Cast(value, type.dtype), type.shape));
}

void Initialize(Variable* self, nb::handle data, bool requires_grad) {
  nb::object source = nb::borrow(data);
  if (AsVariable(source) == nullptr) {
    source = nb::module_::import_("lockstep._creation").attr("tensor")(data, DType::kF32);
  }
  const Variable variable(
      nb::cast<const Variable&>(source).View({ViewStep::Kind::kDetach}).value());
  variable.SetRequiresGrad(requires_grad);
  new (self) Variable(variable);
}

Variable Detach(const Variable& x) { return x.View({ViewStep::Kind::kDetach}); }

void BindDType(nb::module_& module) {
  nb::enum_<DType>(module, "dtype")
      .value("bool", DType::kBool)
      .value("uint8", DType::kU8)
      .value("int32", DType::kI32)
      .value("int64", DType::kI64)
      .value("bfloat16", DType::kBf16)
      .value("float32", DType::kF32)
      .value("float64", DType::kF64)
      .def_prop_ro("is_floating_point", IsFloat)
      .def_prop_ro("itemsize", SizeOf);
}

void BindMakers(nb::module_& module) {
  module.def("full", [](nb::handle shape, double value, DType dtype, const std::string& device) {
    const DeviceScope on_device(DeviceFor(device));
    return Variable(Filled({dtype, ShapeOf(shape)}, value));
  });
  module.def("iota", [](int64_t size, DType dtype, const std::string& device) {
    CheckShape({size});
    const DeviceScope on_device(DeviceFor(device));
    return Variable(Iota(dtype, size));
  });
  module.def("uniform", [](nb::handle shape, const std::string& device) {
    const DeviceScope on_device(DeviceFor(device));
    return Variable(Draws::Uniform(ShapeOf(shape)));
  });
  module.def("normal", [](nb::handle shape, const std::string& device) {
    const DeviceScope on_device(DeviceFor(device));
    return Variable(Draws::Normal(ShapeOf(shape)));
  });
  module.def("seed", Draws::Seed);
  module.def("cast", [](const Variable& x, DType dtype) {
    const DeviceScope on_device(x.device());
    const Tensor value = x.operand();
    return Apart(Cast(value, dtype), value);
  });
  module.def("move", [](const Variable& x, const std::string& name) -> std::optional<Variable> {
    if (x.is_traced() || Trace::Current() != nullptr) return std::nullopt;
    Device& device = DeviceNamed(name);
    if (&device == &x.device()) return std::nullopt;
    return Variable(Moved(x.value(), device));
  });
  module.def("copy_from", CopyFrom);
}

}  // namespace

void BindTensor(nb::module_& module) {
  using namespace nb::literals;
  BindDType(module);
  nb::class_<Variable>(module, "Tensor", nb::is_weak_referenceable(),
                       "An array of numbers on a device, whose ops can be differentiated.")
      .def("__init__", Initialize, "data"_a, "requires_grad"_a = false)
      .def_prop_ro("shape", [](const Variable& x) { return TupleOf(Shape(x.type().shape)); })
      .def_prop_ro("ndim", [](const Variable& x) { return x.type().shape.size(); })
      .def_prop_ro("dtype", [](const Variable& x) { return x.type().dtype; })
      .def_prop_ro("device", [](const Variable& x) { return x.device().name(); })
      .def_prop_ro("is_leaf", &Variable::is_leaf)
      .def_prop_rw(
          "requires_grad", [](const Variable& x) { return x.value().requires_grad(); },
          &Variable::SetRequiresGrad)
      .def_prop_rw(
          "grad", [](const Variable& x) { return x.grad(); }, &Variable::SetGrad,
          nb::for_getter(nb::rv_policy::move), nb::for_setter("grad"_a.none()))
      .def_prop_rw(
          "data", Detach, [](const Variable& x, const Variable& data) { x.Rebind(data.value()); },
          nb::for_getter(nb::rv_policy::move))
      .def("numel", [](const Variable& x) { return NumElements(x.type().shape); })
      .def("item", Item, "The only element, as a Python number.")
      .def("detach", Detach, "A tensor that shares this one's memory, but is off the tape.")
      .def("clone", [](const Variable& x) { return Variable(Clone(x.operand())); })
      .def("retain_grad", &Variable::RetainGrad,
           "Has backward() fill grad, though this is no leaf.")
      .def("__bool__", [](const Variable& x) { return static_cast<bool>(nb::bool_(Item(x))); });
  module.def("strides", [](const Variable& x) { return TupleOf(x.layout().strides); });
  module.def("version", [](const Variable& x) { return DataOf(x).impl().storage->version; });
  module.def("mark_written", [](const Variable& x) { ++DataOf(x).impl().storage->version; });
  module.def("is_traced", &Variable::is_traced);
  BindMakers(module);
}

}  // namespace lockstep::python
