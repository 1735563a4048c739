#pragma once

#include "engine/tensor/tensor_impl.h"
#include "kernels/base/error.h"

// Runs ops at once, on tensors with data. Internal to the engine.
namespace lockstep::eager {

// Throws if the tensor is traced.
const TensorImpl& Data(const Tensor& tensor);

Tensor Allocate(Device& device, const TensorDesc& desc);
void CopyInto(const Tensor& to, const Tensor& from);
// A copy of the tensor with those strides.
Tensor Relaid(const Tensor& tensor, const Strides& strides);

// One value on the current device, repeated through zero strides.
Tensor Repeated(const TensorType& type, double value);

// Runs an op's kernel on the current device.
Tensors RunKernel(const OpDef& op, const Attributes& attributes, const Tensors& inputs);
// Writes a pointwise op's result over its first input, which no other may overlap unless it is the
// same. Does nothing, and returns false, if the result has another type or layout.
bool RunInPlace(const OpDef& op, const Tensors& inputs);
// Throws if the op is no view.
Tensors MakeViews(const OpCall& call, const Tensors& inputs);

// Thrown when a kernel is about to read an operand that the tape kept, and that has changed since.
class StaleOperand : public Error {
 public:
  explicit StaleOperand(const std::string& what_happened)
      : Error(ErrorKind::kBadInput, what_happened) {}
};

}  // namespace lockstep::eager
