#pragma once

#include <cstdint>

namespace lockstep::cpu {

// A matrix somewhere in memory. Strides are in elements.
struct Block {
  void* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

// Copies bit for bit between blocks that do not overlap.
void CopyBlock(Block from, Block to, int64_t rows, int64_t columns, int64_t element_bytes);

}  // namespace lockstep::cpu
