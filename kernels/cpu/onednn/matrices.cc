#include "kernels/cpu/onednn/matrices.h"

namespace lockstep::cpu {

dnnl::memory::desc Matrices::Describe(bool batched) const {
  Shape shape = {rows, columns};
  Strides strides = by_columns ? Strides{1, pitch} : Strides{pitch, 1};
  if (batched) {
    shape.insert(shape.begin(), count);
    strides.insert(strides.begin(), pitch * (by_columns ? columns : rows));
  }
  return {shape, dnnl::memory::data_type::f32, strides};
}

std::optional<Matrices> AsMatrices(const TensorDesc& desc) {
  const int64_t rows = desc.shape[desc.rank() - 2];
  const int64_t columns = desc.shape.back();
  const std::optional<TensorDesc> stack =
      desc.Reshaped({desc.elements() / (rows * columns), rows, columns});
  if (!stack) return std::nullopt;
  const int64_t count = stack->strides[0] == 0 ? 1 : stack->shape[0];
  for (const bool by_columns : {false, true}) {
    const size_t inner = by_columns ? 1 : 2;
    const size_t outer = 3 - inner;
    const int64_t length = stack->shape[inner];
    const int64_t pitch = stack->shape[outer] == 1 ? length : stack->strides[outer];
    if ((length == 1 || stack->strides[inner] == 1) && pitch >= length &&
        (count == 1 || stack->strides[0] == pitch * stack->shape[outer])) {
      return Matrices{count, rows, columns, by_columns, pitch};
    }
  }
  return std::nullopt;
}

}  // namespace lockstep::cpu
