#include "engine/tensor/eager.h"

#include <array>

#include "absl/container/inlined_vector.h"
#include "engine/tensor/context.h"
#include "engine/tensor/kernel_cache.h"
#include "kernels/layouts.h"

namespace lockstep::eager {
namespace {

using Operands = std::span<const Tensor>;

const TensorImpl& FreshData(const Tensor& tensor, const Device& device) {
  const TensorImpl& data = Data(tensor);
  if (&data.storage->device != &device) {
    throw BadInput("a tensor on ", data.storage->device.name(), " is used on another device, ",
                   device.name());
  }
  if (!data.is_stale()) return data;
  throw StaleOperand(data.storage->memory
                         ? "was written in place before its gradient was taken"
                         : "was freed by an earlier backward pass. Have that one retain the graph");
}

int64_t AlignmentOf(Operands operands, const Device& device) {
  int64_t offsets = kBufferAlignment;
  for (const Tensor& operand : operands) offsets |= FreshData(operand, device).buffer().offset;
  return offsets & -offsets;
}

template <typename T>
void AppendBytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

template <typename Sequence>
void AppendAll(std::string& key, const Sequence& values) {
  AppendBytes(key, values.size());
  key.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(values[0]));
}

// All that a plan depends on. It lasts until the thread's next call. A conversion has no op.
const std::string& KeyOf(const OpDef* op, const Attributes& attributes, Operands operands,
                         int64_t alignment) {
  thread_local std::string thread_key;
  std::string& key = thread_key;
  key.clear();
  AppendBytes(key, std::array<intptr_t, 3>{reinterpret_cast<intptr_t>(op), alignment,
                                           std::ssize(operands)});
  for (const Tensor& operand : operands) {
    const TensorImpl& data = operand.impl();
    key += static_cast<char>(data.type.dtype);
    AppendAll(key, data.type.shape);
    AppendAll(key, data.strides);
  }
  for (const auto& [name, attribute] : attributes.entries()) {
    AppendAll(key, name);
    key += static_cast<char>(attribute.index());
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (std::is_arithmetic_v<T>) {
            AppendBytes(key, value);
          } else {
            AppendAll(key, value);
          }
        },
        attribute);
  }
  return key;
}

// The device's plan for these operands, which `draft` starts if there is none.
template <typename Draft>
std::shared_ptr<const Plan> PlanFor(Device& device, const OpDef* op, const Attributes& attributes,
                                    Operands operands, const Draft& draft) {
  const int64_t alignment = AlignmentOf(operands, device);
  KernelCache* const cache = KernelCache::Of(device);
  std::string key;
  if (cache != nullptr) {
    const std::string& wanted = KeyOf(op, attributes, operands, alignment);
    if (std::shared_ptr<const Plan> found = cache->Find(wanted)) return found;
    key = wanted;
  }
  const auto plan = std::make_shared<Plan>(draft());
  plan->spec.alignment = alignment;
  plan->kernel = device.Prepare(plan->spec);
  if (cache != nullptr) cache->Keep(std::move(key), plan);
  return plan;
}

void Launch(Device& device, Kernel& kernel, Operands inputs, Operands outputs) {
  absl::InlinedVector<Buffer, 8> buffers;
  // Another thread's backward pass may release an operand while the kernel runs.
  absl::InlinedVector<std::shared_ptr<Storage>, 8> held;
  for (const Operands operands : {inputs, outputs}) {
    for (const Tensor& operand : operands) {
      const TensorImpl& data = FreshData(operand, device);
      buffers.push_back(data.buffer());
      if (data.kept_version) held.push_back(data.storage);
    }
  }
  const KernelCache* const cache = KernelCache::Of(device);
  std::unique_ptr<Allocation> own_scratch;
  if (cache == nullptr || kernel.scratch_bytes() > KernelCache::kScratchBytes) {
    own_scratch = device.Allocate(kernel.scratch_bytes());
  }
  const std::span<const Buffer> all = buffers;
  kernel.Enqueue(device.stream(), {all.first(inputs.size()), all.last(outputs.size()),
                                   own_scratch ? own_scratch->buffer() : cache->scratch()});
  device.stream().Synchronize();
}

Tensor MakeView(const OpCall& call, const Tensor& input, int output) {
  const TensorImpl& data = Data(input);
  std::optional<View> view = call.op.view(call, data.desc(), output);
  if (!view) return MakeView(call, Relaid(input, RowMajorStrides(input.shape())), output);
  return Tensor(TensorImpl{call.outputs[output], data.storage, std::move(view->desc.strides),
                           data.offset + view->offset, data.kept_version});
}

bool Fits(const TensorDesc& own, const TensorDesc& wanted) {
  return own.dtype == wanted.dtype && own.SameLayout(wanted);
}

// The tensor as a kernel wants it.
Tensor Converted(const Tensor& tensor, const TensorDesc& desc) {
  if (Fits(Data(tensor).desc(), desc)) return tensor;
  Tensor copy = Allocate(Data(tensor).storage->device, desc);
  CopyInto(copy, tensor);
  return copy;
}

Plan DraftPlan(const Device& device, const OpDef& op, const Attributes& attributes,
               const Tensors& inputs) {
  Types types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  const OpCall call = MakeCall(op, attributes, std::move(types));
  Plan plan = {{op.kernel(call)}};
  KernelSpec& spec = plan.spec;
  for (const Tensor& input : inputs) spec.inputs.push_back(input.impl().desc());
  for (const auto& [dtype, shape] : call.outputs) {
    spec.outputs.push_back(TensorDesc::RowMajor(dtype, shape));
    plan.results.push_back(dtype);
  }
  device.ChooseLayouts(spec);
  for (size_t i = 0; i < inputs.size(); ++i) {
    plan.fits = plan.fits && Fits(inputs[i].impl().desc(), spec.inputs[i]);
  }
  for (size_t i = 0; i < plan.results.size(); ++i) {
    plan.fits = plan.fits && plan.results[i] == spec.outputs[i].dtype;
  }
  return plan;
}

}  // namespace

const TensorImpl& Data(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  if (!impl.storage) {
    throw BadInput("a traced tensor has no data, so nothing outside its graph can depend on it");
  }
  return impl;
}

Tensor Allocate(Device& device, const TensorDesc& desc) {
  auto storage = std::make_shared<Storage>(device, device.Allocate(desc.span_bytes()));
  return Tensor(TensorImpl{{desc.dtype, desc.shape}, std::move(storage), desc.strides});
}

void CopyInto(const Tensor& to, const Tensor& from) {
  Device& device = Data(to).storage->device;
  const std::array<Tensor, 2> both = {from, to};
  const auto plan = PlanFor(device, nullptr, {}, both,
                            [&] { return Plan{Conversion(from.impl().desc(), to.impl().desc())}; });
  Launch(device, *plan->kernel, {&from, 1}, {&to, 1});
}

Tensor Relaid(const Tensor& tensor, const Strides& strides) {
  Tensor copy = Allocate(Data(tensor).storage->device, {tensor.dtype(), tensor.shape(), strides});
  CopyInto(copy, tensor);
  return copy;
}

Tensor Repeated(const TensorType& type, double value) {
  Device& device = DeviceScope::Current();
  alignas(double) std::array<std::byte, sizeof(double)> bytes = {};
  StoreElement(type.dtype, bytes.data(), 0, value);
  auto storage = std::make_shared<Storage>(device, device.Allocate(SizeOf(type.dtype)));
  device.Write(storage->memory->buffer(), std::span(bytes).first(SizeOf(type.dtype)));
  return Tensor(TensorImpl{type, std::move(storage), Strides(type.shape.size())});
}

Tensors RunKernel(const OpDef& op, const Attributes& attributes, const Tensors& inputs) {
  Device& device = DeviceScope::Current();
  const auto plan = PlanFor(device, &op, attributes, inputs,
                            [&] { return DraftPlan(device, op, attributes, inputs); });
  const KernelSpec& spec = plan->spec;
  Tensors outputs;
  for (const TensorDesc& desc : spec.outputs) outputs.push_back(Allocate(device, desc));
  if (plan->fits) {
    Launch(device, *plan->kernel, inputs, outputs);
    return outputs;
  }
  Tensors converted;
  for (size_t i = 0; i < inputs.size(); ++i) {
    converted.push_back(Converted(inputs[i], spec.inputs[i]));
  }
  Launch(device, *plan->kernel, converted, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorDesc& stored = spec.outputs[i];
    outputs[i] = Converted(outputs[i], {plan->results[i], stored.shape, stored.strides});
  }
  return outputs;
}

bool RunInPlace(const OpDef& op, const Tensors& inputs) {
  Device& device = DeviceScope::Current();
  const auto plan =
      PlanFor(device, &op, {}, inputs, [&] { return DraftPlan(device, op, {}, inputs); });
  const TensorImpl& target = inputs[0].impl();
  const TensorDesc& result = plan->spec.outputs[0];
  if (!plan->fits || result.dtype != target.type.dtype || result.strides != target.strides)
    return false;
  ++target.storage->version;
  Launch(device, *plan->kernel, inputs, std::span(inputs).first(1));
  return true;
}

Tensors MakeViews(const OpCall& call, const Tensors& inputs) {
  if (call.op.view == nullptr) throw BadInput(call.op.name, " runs only in a partitioned graph");
  Tensors outputs;
  for (int i = 0; i < std::ssize(call.outputs); ++i)
    outputs.push_back(MakeView(call, inputs[0], i));
  return outputs;
}

}  // namespace lockstep::eager
