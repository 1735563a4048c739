#include "engine/tensor/tensor.h"

#include "engine/tensor/context.h"
#include "engine/tensor/eager.h"
#include "engine/tensor/tape.h"
#include "engine/tensor/trace.h"
#include "kernels/base/error.h"

namespace lockstep {

Tensor::Tensor(TensorImpl impl) : impl_(std::make_shared<TensorImpl>(std::move(impl))) {}

Tensor::Tensor(const TensorType& type, const std::vector<double>& values) {
  CheckShape(type.shape);
  if (NumElements(type.shape) != std::ssize(values)) {
    throw BadInput(values.size(), " values do not fill ", ToString(type));
  }
  std::vector<std::byte> bytes(type.bytes());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    StoreElement(type.dtype, bytes.data(), i, values[i]);
  }
  Device& device = DeviceScope::Current();
  *this = eager::Allocate(device, TensorDesc::RowMajor(type.dtype, type.shape));
  device.Write(impl_->buffer(), bytes);
}

TensorImpl& Tensor::impl() const {
  if (!defined()) throw BadInput("a tensor is used before it has a value");
  return *impl_;
}

const TensorType& Tensor::type() const { return impl().type; }

int64_t Tensor::Axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) throw BadInput(ToString(type()), " has no axis ", axis);
  return axis < 0 ? axis + rank() : axis;
}

std::vector<double> Tensor::ToVector() const {
  const Tensor dense = eager::Relaid(*this, RowMajorStrides(shape()));
  std::vector<std::byte> bytes(type().bytes());
  dense.impl().storage->device.Read(dense.impl().buffer(), bytes);
  std::vector<double> values(elements());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = LoadElement(dtype(), bytes.data(), i);
  return values;
}

double Tensor::item() const {
  if (elements() != 1) throw BadInput(ToString(type()), " is not a single value");
  return ToVector()[0];
}

void Tensor::Assign(const Tensor& value) const {
  if (value.type() != type()) {
    throw BadInput("cannot write ", ToString(value.type()), " into ", ToString(type()));
  }
  if (requires_grad() && !NoGrad::Active()) {
    throw BadInput("a tensor that requires a gradient can be written in place only under NoGrad");
  }
  if (!impl_->storage) {
    if (value.impl().trace != impl_->trace) throw BadInput("cannot write across traces");
    impl_->value = value.impl().value;
    return;
  }
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (impl_->strides[axis] == 0 && size(axis) > 1) {
      throw BadInput("cannot write into a broadcast view, whose elements share memory");
    }
  }
  const bool may_overlap = value.impl().storage == impl_->storage;
  eager::CopyInto(*this, may_overlap ? eager::Relaid(value, RowMajorStrides(shape())) : value);
  ++impl_->storage->version;
}

const Tensor& Tensor::RequireGrad() const {
  if (!IsFloat(dtype())) throw BadInput(ToString(type()), " cannot have a gradient");
  if (!requires_grad()) impl_->origin.entry = std::make_shared<TapeEntry>();
  return *this;
}

bool Tensor::requires_grad() const { return impl().origin.entry != nullptr; }

Tensors Apply(const OpDef& op, const Tensors& inputs, const Attributes& attributes) {
  Tensors outputs;
  if (Trace* trace = Trace::Current()) {
    outputs = trace->AddNode(op, inputs, attributes);
  } else if (op.kernel != nullptr) {
    outputs = eager::RunKernel(op, attributes, inputs);
  } else {
    Types types;
    for (const Tensor& input : inputs) types.push_back(input.type());
    const OpCall call = MakeCall(op, attributes, std::move(types));
    if (op.composed != nullptr) return op.composed(inputs, attributes);
    outputs = eager::MakeViews(call, inputs);
  }
  RecordOnTape(op, attributes, inputs, outputs);
  return outputs;
}

}  // namespace lockstep
