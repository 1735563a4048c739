#pragma once

#include "engine/tensor/tensor_impl.h"

// Runs ops at once, on tensors with data. Internal to the engine.
namespace lockstep::eager {

// Throws if the tensor is traced.
const TensorImpl& Data(const Tensor& tensor);

Tensor Allocate(Device& device, const TensorDesc& desc);
void CopyInto(const Tensor& to, const Tensor& from);
// A copy of the tensor with those strides.
Tensor Relaid(const Tensor& tensor, const Strides& strides);

// Runs an op that has a view or a kernel on the current device.
Tensors Run(const OpCall& call, const Tensors& inputs);

}  // namespace lockstep::eager
