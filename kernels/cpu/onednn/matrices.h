#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "kernels/base/shape.h"

namespace lockstep::cpu {

// An operand as `count` matrices that lie by rows or by columns.
struct Matrices {
  int64_t count = 1;  // 1 too if one matrix repeats.
  int64_t rows = 0;
  int64_t columns = 0;
  bool by_columns = false;
  int64_t pitch = 0;  // From one row, or column, to the next.

  int64_t OffsetOf(int64_t row, int64_t column) const {
    return by_columns ? column * pitch + row : row * pitch + column;
  }
  dnnl::memory::desc Describe(bool batched) const;
};

// Nothing if oneDNN's fast kernels cannot read it as it lies.
std::optional<Matrices> AsMatrices(const TensorDesc& desc);

}  // namespace lockstep::cpu
