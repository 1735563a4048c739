#pragma once

#include "kernels/cpu/direct/windowed_images.h"

// The changes of basis of Winograd's F(2×2, 3×3), after Lavin and Gray (2016). A tile is 2×2
// outputs, which depend on 4×4 inputs; tiles are numbered row by row through all the images.
namespace lockstep::cpu {

inline constexpr int64_t kWinogradPoints = 16;

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// One matrix for each of the 16 points, its columns cut into panels of Routines::panel_width.
struct PointMatrices {
  float* data = nullptr;
  int64_t point_stride = 0;
  int64_t panel_stride = 0;
  int64_t row_stride = 0;
};

// Where a 3×3 filter lies for each row and column of a matrix.
struct FilterMatrix {
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  bool flipped = false;  // By half a turn.
};

// In these, a row is a tile and a column is a channel, both counted from the start of their range.

// Bᵀ x B. `zeros` holds one for each channel.
void TransformInputs(const WindowedImages& images, Range tiles, const float* x, const float* zeros,
                     const PointMatrices& to);
// y = Aᵀ m A + bias.
void TransformProducts(const WindowedImages& images, Range tiles, const PointMatrices& from,
                       const float* bias, float* y);
// A dy Aᵀ.
void TransformOutputGrads(const WindowedImages& images, Range tiles, Range channels,
                          const float* dy, const float* zeros, const PointMatrices& to);

// These take one panel, to whose start all pointers point.

// G g Gᵀ.
void TransformFilters(const FilterMatrix& layout, int64_t rows, const float* filters,
                      const PointMatrices& to);
// Gᵀ du G, for du the sum of `parts` matrices that lie `part_stride` apart.
void TransformFilterGrads(const FilterMatrix& layout, int64_t rows, const PointMatrices& from,
                          int64_t parts, int64_t part_stride, float* filters);

}  // namespace lockstep::cpu
