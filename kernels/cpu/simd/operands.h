#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/base/error.h"
#include "kernels/base/shape.h"
#include "kernels/host_device.h"
#include "kernels/layouts.h"

// Small things that several kernels do with their operands.
namespace lockstep::cpu {

inline void RequireF32(std::string_view kernel, const TensorDesc& operand) {
  if (operand.dtype == DType::kF32) return;
  throw BadInput("the cpu device has no ", kernel, " for ", NameOf(operand.dtype),
                 ". Cast its operands to f32.");
}

// The first element of a row of an f32 matrix, or an element of a vector.
inline float* RowOf(const TensorDesc& tensor, Buffer start, int64_t row) {
  return HostAddress<float>(start) + row * tensor.strides[0];
}

inline int64_t IndexAt(const TensorDesc& indices, Buffer start, int64_t position) {
  const int64_t offset = position * indices.strides[0];
  return indices.dtype == DType::kI32 ? HostAddress<int32_t>(start)[offset]
                                      : HostAddress<int64_t>(start)[offset];
}

}  // namespace lockstep::cpu
