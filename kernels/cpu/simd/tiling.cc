#include "kernels/cpu/simd/tiling.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/base/rounding.h"

namespace lockstep::cpu {
namespace {

// Makes the loop take `step` of its iterations at a time.
void Coarsen(Loop& loop, int64_t step) {
  loop.size = DivideUp(loop.size, step);
  for (int64_t& stride : loop.strides) stride *= step;
}

}  // namespace

Tiling::Tiling(std::vector<Loop> loops, int64_t most_elements, int64_t most_columns)
    : grid_(std::move(loops)),
      rows_(grid_[grid_.size() - 2]),
      columns_(grid_.back()),
      tile_columns_(std::clamp<int64_t>(columns_.size, 1, most_columns)),
      tile_rows_(std::clamp<int64_t>(most_elements / tile_columns_, 1, rows_.size)),
      fastest_first_(grid_.size()) {
  Coarsen(grid_[grid_.size() - 2], tile_rows_);
  Coarsen(grid_.back(), tile_columns_);
  std::iota(fastest_first_.rbegin(), fastest_first_.rend(), 0);
  for (const Loop& loop : grid_) count_ *= loop.size;
}

bool Tiling::IsPacked(size_t operand) const {
  return (tile_columns_ == 1 || column_stride(operand) == 1) &&
         (tile_rows_ == 1 ||
          (tile_columns_ == columns_.size && row_stride(operand) == tile_columns_));
}

int64_t Tiling::TileStride(size_t operand) const {
  for (size_t loop : fastest_first_) {
    if (grid_[loop].size > 1) return grid_[loop].strides[operand];
  }
  return 0;
}

int64_t Tiling::GroupBy(size_t operand) {
  const auto stays = [&](size_t loop) { return grid_[loop].strides[operand] == 0; };
  std::stable_partition(fastest_first_.begin(), fastest_first_.end(), stays);
  int64_t group = 1;
  for (size_t loop : fastest_first_) group *= stays(loop) ? grid_[loop].size : 1;
  return group;
}

Tile Tiling::At(int64_t number) const {
  Tile tile;
  for (size_t loop : fastest_first_) {
    tile.position[loop] = number % grid_[loop].size;
    number /= grid_[loop].size;
  }
  Measure(tile);
  return tile;
}

void Tiling::Advance(Tile& tile) const {
  for (size_t loop : fastest_first_) {
    if (++tile.position[loop] < grid_[loop].size) break;
    tile.position[loop] = 0;
  }
  Measure(tile);
}

void Tiling::Measure(Tile& tile) const {
  const size_t last = grid_.size() - 1;
  tile.rows = std::min(tile_rows_, rows_.size - tile.position[last - 1] * tile_rows_);
  tile.columns = std::min(tile_columns_, columns_.size - tile.position[last] * tile_columns_);
}

}  // namespace lockstep::cpu
