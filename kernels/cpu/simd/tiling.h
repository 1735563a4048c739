#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/base/loops.h"
#include "kernels/cpu/simd/block.h"
#include "kernels/host_device.h"

namespace lockstep::cpu {

// The elements in a tile: enough to repay a call, and few enough that several tiles fit in L1.
inline constexpr int64_t kTileElements = 512;

struct Tile {
  // The size of each loop is at least 2, and their product fits in 63 bits.
  static constexpr size_t kMaxLoops = 64;

  int64_t rows = 0;
  int64_t columns = 0;
  std::array<int64_t, kMaxLoops> position = {};  // In the grid of tiles.
};

// Cuts a loop nest into numbered tiles, whose rows and columns are its two innermost loops. Short
// rows share a tile, so that the cost of a tile is always spread over many elements.
class Tiling {
 public:
  explicit Tiling(std::vector<Loop> loops, int64_t most_elements = kTileElements,
                  int64_t most_columns = kTileElements);

  int64_t count() const { return count_; }
  // Of the largest tile.
  int64_t rows() const { return tile_rows_; }
  int64_t columns() const { return tile_columns_; }

  int64_t row_stride(size_t operand) const { return rows_.strides[operand]; }
  int64_t column_stride(size_t operand) const { return columns_.strides[operand]; }
  // Whether the operand's elements in any tile follow each other in memory.
  bool IsPacked(size_t operand) const;
  // From a tile's first element to the next tile's, except at the end of a run of tiles.
  int64_t TileStride(size_t operand) const;

  // Numbers the tiles so that those at the same place in `operand` are neighbours, and returns how
  // many share a place.
  int64_t GroupBy(size_t operand);

  // Of the tile's first element, in elements.
  int64_t Offset(const Tile& tile, size_t operand) const {
    int64_t offset = 0;
    for (size_t i = 0; i < grid_.size(); ++i)
      offset += tile.position[i] * grid_[i].strides[operand];
    return offset;
  }
  Block Locate(const Tile& tile, size_t operand, Buffer start, int64_t element_bytes) const {
    return {HostAddress(start + Offset(tile, operand) * element_bytes), row_stride(operand),
            column_stride(operand)};
  }

  // Calls visit(tile) on the tiles numbered [begin, end), of which there is at least one.
  template <typename Visitor>
  void ForEach(int64_t begin, int64_t end, const Visitor& visit) const {
    Tile tile = At(begin);
    for (int64_t number = begin; number < end; ++number, Advance(tile)) visit(tile);
  }
  Tile At(int64_t number) const;

 private:
  void Advance(Tile& tile) const;
  void Measure(Tile& tile) const;

  std::vector<Loop> grid_;
  Loop rows_;
  Loop columns_;
  int64_t tile_columns_;
  int64_t tile_rows_;
  std::vector<size_t> fastest_first_;  // The grid's loops, as the numbering runs through them.
  int64_t count_ = 1;
};

}  // namespace lockstep::cpu
