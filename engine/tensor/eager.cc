#include "engine/tensor/eager.h"

#include <numeric>

#include "engine/tensor/context.h"
#include "kernels/base/error.h"
#include "kernels/layouts.h"

namespace lockstep::eager {
namespace {

void Launch(Device& device, KernelSpec spec, const Tensors& inputs, const Tensors& outputs) {
  const auto buffers_of = [&](const Tensors& tensors) {
    std::vector<Buffer> buffers;
    for (const Tensor& tensor : tensors) {
      if (&Data(tensor).storage->device != &device) {
        throw BadInput("a tensor on another device is used on ", device.name());
      }
      buffers.push_back(Data(tensor).buffer());
      spec.alignment = std::gcd(spec.alignment, buffers.back().offset);
    }
    return buffers;
  };
  spec.alignment = kBufferAlignment;
  const std::vector<Buffer> in = buffers_of(inputs);
  const std::vector<Buffer> out = buffers_of(outputs);
  const std::unique_ptr<Kernel> kernel = device.Prepare(spec);
  const std::unique_ptr<Allocation> scratch = device.Allocate(kernel->scratch_bytes());
  kernel->Enqueue(device.stream(), {in, out, scratch->buffer()});
  device.stream().Synchronize();
}

Tensor MakeView(const OpCall& call, const Tensor& input, int output) {
  const TensorImpl& data = Data(input);
  const std::optional<View> view = call.op.view(call, data.desc(), output);
  if (!view) return MakeView(call, Relaid(input, RowMajorStrides(input.shape())), output);
  return Tensor(TensorImpl{call.outputs[output], data.storage, view->desc.strides,
                           data.offset + view->offset});
}

// The tensor as a kernel wants it.
Tensor Converted(const Tensor& tensor, const TensorDesc& desc) {
  const TensorDesc own = Data(tensor).desc();
  if (own.dtype == desc.dtype && own.SameLayout(desc)) return tensor;
  Device& device = Data(tensor).storage->device;
  Tensor copy = Allocate(device, desc);
  Launch(device, Conversion(own, desc), {tensor}, {copy});
  return copy;
}

Tensors RunKernel(const OpCall& call, Tensors inputs) {
  Device& device = DeviceScope::Current();
  KernelSpec spec = {call.op.kernel(call)};
  for (const Tensor& input : inputs) spec.inputs.push_back(Data(input).desc());
  for (const auto& [dtype, shape] : call.outputs) {
    spec.outputs.push_back(TensorDesc::RowMajor(dtype, shape));
  }
  device.ChooseLayouts(spec);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = Converted(inputs[i], spec.inputs[i]);
  Tensors outputs;
  for (const TensorDesc& desc : spec.outputs) outputs.push_back(Allocate(device, desc));
  Launch(device, spec, inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    spec.outputs[i].dtype = call.outputs[i].dtype;
    outputs[i] = Converted(outputs[i], spec.outputs[i]);
  }
  return outputs;
}

}  // namespace

const TensorImpl& Data(const Tensor& tensor) {
  if (!tensor.impl().storage) {
    throw BadInput("a traced tensor has no data, so nothing outside its graph can depend on it");
  }
  return tensor.impl();
}

Tensor Allocate(Device& device, const TensorDesc& desc) {
  auto storage = std::make_shared<Storage>(device, device.Allocate(desc.span_bytes()));
  return Tensor(TensorImpl{{desc.dtype, desc.shape}, std::move(storage), desc.strides});
}

void CopyInto(const Tensor& to, const Tensor& from) {
  Launch(Data(to).storage->device, {kernel::Copy{}, {Data(from).desc()}, {Data(to).desc()}}, {from},
         {to});
}

Tensor Relaid(const Tensor& tensor, const Strides& strides) {
  Tensor copy = Allocate(Data(tensor).storage->device, {tensor.dtype(), tensor.shape(), strides});
  CopyInto(copy, tensor);
  return copy;
}

Tensors Run(const OpCall& call, const Tensors& inputs) {
  if (call.op.kernel != nullptr) return RunKernel(call, inputs);
  if (call.op.view == nullptr) throw BadInput(call.op.name, " runs only in a partitioned graph");
  Tensors outputs;
  for (int i = 0; i < std::ssize(call.outputs); ++i)
    outputs.push_back(MakeView(call, inputs[0], i));
  return outputs;
}

}  // namespace lockstep::eager
