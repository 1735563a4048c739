#include "kernels/cpu/simd/block.h"

#include <cstddef>
#include <cstring>

#include "kernels/cpu/simd/routines.h"

namespace lockstep::cpu {
namespace {

template <int64_t kBytes>
void CopyRow(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
             int64_t count) {
  if (to_stride == 1 && from_stride == 1) {
    std::memcpy(to, from, count * kBytes);
  } else if (kBytes == 4 && to_stride == 1 && from_stride == 0) {
    BestRoutines().repeat(from, to, count);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to + i * to_stride * kBytes, from + i * from_stride * kBytes, kBytes);
    }
  }
}

template <int64_t kBytes>
void CopyRows(Block from, Block to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    CopyRow<kBytes>(static_cast<const std::byte*>(from.data) + row * from.row_stride * kBytes,
                    from.column_stride,
                    static_cast<std::byte*>(to.data) + row * to.row_stride * kBytes,
                    to.column_stride, columns);
  }
}

}  // namespace

void CopyBlock(Block from, Block to, int64_t rows, int64_t columns, int64_t element_bytes) {
  if (rows == 0 || columns == 0) return;
  if (element_bytes == 1) {
    CopyRows<1>(from, to, rows, columns);
  } else if (element_bytes == 2) {
    CopyRows<2>(from, to, rows, columns);
  } else if (element_bytes == 8) {
    CopyRows<8>(from, to, rows, columns);
  } else if (from.column_stride == 1 && to.column_stride > 1 && to.row_stride == 1) {
    BestRoutines().transpose(from.data, from.row_stride, to.data, to.column_stride, rows, columns);
  } else if (to.column_stride == 1 && from.column_stride > 1 && from.row_stride == 1) {
    BestRoutines().transpose(from.data, from.column_stride, to.data, to.row_stride, columns, rows);
  } else {
    CopyRows<4>(from, to, rows, columns);
  }
}

}  // namespace lockstep::cpu
