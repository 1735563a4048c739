#pragma once

#include <optional>

#include "kernels/base/shape.h"

namespace lockstep {

// An operand as `count` matrices that lie by rows or by columns, as BLAS libraries read them.
struct Matrices {
  int64_t count = 1;  // 1 too if one matrix repeats.
  int64_t rows = 0;
  int64_t columns = 0;
  bool by_columns = false;
  int64_t pitch = 0;  // From one row, or column, to the next.
  int64_t step = 0;   // From one matrix to the next; 0 if there is one.

  int64_t OffsetOf(int64_t row, int64_t column) const {
    return by_columns ? column * pitch + row : row * pitch + column;
  }
  // The step if no gap lay between the matrices.
  int64_t extent() const { return pitch * (by_columns ? columns : rows); }
};

// Nothing if it does not lie so. It must have elements.
std::optional<Matrices> AsMatrices(const TensorDesc& desc);

// Whether one row stands for all of an addend.
bool IsBias(const TensorDesc& addend);

// Turns a stack times one matrix into a single tall product, which is faster, if the stack allows.
void MergeRows(Matrices& a, const Matrices& b, Matrices& y);

}  // namespace lockstep
