#include "kernels/matrices.h"

#include <utility>

namespace lockstep {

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
    if ((length == 1 || stack->strides[inner] == 1) && pitch >= length) {
      return Matrices{count, rows, columns, by_columns, pitch, count == 1 ? 0 : stack->strides[0]};
    }
  }
  return std::nullopt;
}

bool IsBias(const TensorDesc& addend) {
  return addend.SameLayout(
      TensorDesc::RowMajor(addend.dtype, {addend.shape.back()}).BroadcastTo(addend.shape));
}

void MergeRows(Matrices& a, const Matrices& b, Matrices& y) {
  if (b.count > 1 || a.by_columns || a.count != y.count) return;
  if (a.step != a.extent() || y.step != y.extent()) return;
  for (Matrices* stack : {&a, &y}) {
    stack->rows *= std::exchange(stack->count, 1);
    stack->step = 0;
  }
}

}  // namespace lockstep
