#include "engine/portable/weights.h"

#include "engine/formats/safetensors.h"
#include "engine/tensor/context.h"
#include "engine/tensor/eager.h"

namespace lockstep {
namespace {

DType DTypeFor(Encoding encoding) {
  switch (encoding) {
    case Encoding::kBool:
      return DType::kBool;
    case Encoding::kU8:
      return DType::kU8;
    case Encoding::kI32:
      return DType::kI32;
    case Encoding::kF64:
      return DType::kF64;
    default:
      return IsFloat(encoding) ? DType::kF32 : DType::kI64;
  }
}

}  // namespace

void SaveTensors(const NamedTensors& tensors, const std::string& path) {
  std::vector<NamedTensorType> types;
  for (const auto& [name, tensor] : tensors) types.push_back({name, tensor.type()});
  Tensor dense;  // The one that is being written.
  const auto read = [&](const std::string& name, int64_t offset, std::span<std::byte> to) {
    if (offset == 0) {
      dense = tensors.at(name);
      if (!eager::Data(dense).desc().IsRowMajor())
        dense = eager::Relaid(dense, RowMajorStrides(dense.shape()));
    }
    dense.impl().storage->device.Read(dense.impl().buffer() + offset, to);
  };
  WriteSafetensors(path, std::move(types), read, {.replaces = true});
}

NamedTensors LoadTensors(const std::string& path) {
  const SafetensorsReader reader(path);
  Device& device = DeviceScope::Current();
  NamedTensors tensors;
  std::vector<std::byte> chunk;
  for (const auto& [name, entry] : reader.entries()) {
    CheckShape(entry.shape);
    const TensorType type = {DTypeFor(entry.encoding), entry.shape};
    const Tensor tensor = eager::Allocate(device, TensorDesc::RowMajor(type.dtype, type.shape));
    for (int64_t offset = 0; offset < type.bytes(); offset += kSafetensorsChunkBytes) {
      chunk.resize(std::min(kSafetensorsChunkBytes, type.bytes() - offset));
      reader.Read(name, type.dtype, offset, chunk);
      device.Write(tensor.impl().buffer() + offset, chunk);
    }
    tensors[name] = tensor;
  }
  return tensors;
}

}  // namespace lockstep
