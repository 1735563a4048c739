// Shares the host's memory with other libraries, through DLPack and the buffer protocol.
#include <array>

#include "engine/tensor/eager.h"
#include "kernels/host_device.h"
#include "nanobind/ndarray.h"
#include "nanobind/stl/optional.h"
#include "python/src/arguments.h"
#include "python/src/devices.h"
#include "python/src/errors.h"

namespace lockstep::python {
namespace {

nb::dlpack::dtype ExchangedType(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  constexpr std::array kCodes = {Code::Bool,   Code::UInt,  Code::Int,  Code::Int,
                                 Code::Bfloat, Code::Float, Code::Float};
  return {static_cast<uint8_t>(kCodes.at(static_cast<size_t>(dtype))),
          static_cast<uint8_t>(8 * SizeOf(dtype)), 1};
}

std::optional<DType> OwnType(nb::dlpack::dtype exchanged) {
  for (int code = 0; code <= static_cast<int>(DType::kF64); ++code) {
    if (ExchangedType(static_cast<DType>(code)) == exchanged) return static_cast<DType>(code);
  }
  return std::nullopt;
}

// Another library's memory. Kernels read its alignment from the offset.
class BorrowedAllocation final : public Allocation {
 public:
  explicit BorrowedAllocation(nb::ndarray<> array) : array_(std::move(array)) {}

  Buffer buffer() const override {
    auto* const start = static_cast<std::byte*>(array_.data());
    const auto past = static_cast<int64_t>(reinterpret_cast<uintptr_t>(start) % kBufferAlignment);
    return {start - past, past};
  }

 private:
  nb::ndarray<> array_;
};

// Nothing for memory that is read-only, misaligned, reversed, or of a type that tensors lack.
std::optional<Variable> Borrow(nb::handle source) {
  nb::ndarray<> array;
  if (!nb::try_cast(source, array, /*convert=*/false) || !array.is_valid()) return std::nullopt;
  const std::optional<DType> dtype = OwnType(array.dtype());
  if (!dtype || array.device_type() != nb::device::cpu::value) return std::nullopt;
  CheckRank(array.ndim());
  TensorDesc desc = {*dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim())};
  CheckShape(desc.shape);
  desc.strides = RowMajorStrides(desc.shape);
  if (desc.elements() == 0) return Variable(eager::Allocate(Cpu(), desc));
  if (array.data() == nullptr || reinterpret_cast<uintptr_t>(array.data()) % SizeOf(*dtype) != 0)
    return std::nullopt;
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    if (desc.shape[axis] > 1) desc.strides[axis] = array.stride(axis);
    if (desc.strides[axis] < 0) return std::nullopt;
  }
  auto storage =
      std::make_shared<Storage>(Cpu(), std::make_unique<BorrowedAllocation>(std::move(array)));
  return Variable(Tensor(TensorImpl{{desc.dtype, desc.shape}, std::move(storage), desc.strides}));
}

template <typename... Traits>
nb::object Lend(const Variable& x) {
  const Tensor value = DataOf(x);
  const TensorImpl& data = value.impl();
  if (!x.device().is_host()) {
    Raise(PyExc_BufferError, "a tensor on ", x.device().name(),
          " cannot be shared. Call cpu() first");
  }
  const nb::capsule owner(new std::shared_ptr<Storage>(data.storage), [](void* held) noexcept {
    delete static_cast<std::shared_ptr<Storage>*>(held);
  });
  const std::vector<size_t> shape(value.shape().begin(), value.shape().end());
  return nb::ndarray<Traits...>(HostAddress(data.buffer()), shape.size(), shape.data(), owner,
                                data.strides.data(), ExchangedType(value.dtype()),
                                nb::device::cpu::value)
      .cast(nb::rv_policy::reference);
}

}  // namespace

void BindExchange(nb::module_& module) {
  module.def("borrow", Borrow);
  module.def("lend", Lend<nb::array_api>);
  module.def("lend_to_numpy", Lend<nb::numpy>);
}

}  // namespace lockstep::python
