#include "engine/graph/placement.h"

#include <algorithm>

namespace lockstep {
namespace {

int64_t SizeBefore(const Shape& shape, int dim) {
  return NumElements(Shape(shape.begin(), shape.begin() + dim));
}

int64_t SizeAfter(const Shape& shape, int dim) {
  return NumElements(Shape(shape.begin() + dim + 1, shape.end()));
}

}  // namespace

Shape Placement::LocalShape(const Shape& global, int rank) const {
  Shape local = global;
  if (sharded()) local[dim] = outer * (bounds[rank + 1] - bounds[rank]);
  return local;
}

std::optional<Placement> Placement::Reshaped(const Shape& from, const Shape& to) const {
  if (NumElements(from) == 0) return std::nullopt;
  // Flattened, the tensor is `rows` rows that are each cut at the same places.
  const int64_t rows = SizeBefore(from, dim) * outer;
  const int64_t unit = SizeAfter(from, dim);
  for (int target = 0; target < std::ssize(to); ++target) {
    const int64_t before = SizeBefore(to, target);
    const int64_t after = SizeAfter(to, target);
    if (rows % before != 0 || to[target] % (rows / before) != 0) continue;
    if (std::any_of(bounds.begin(), bounds.end(),
                    [&](int64_t bound) { return bound * unit % after != 0; })) {
      continue;
    }
    Placement result = {kind, target, rows / before, bounds};
    for (int64_t& bound : result.bounds) bound = bound * unit / after;
    return result;
  }
  return std::nullopt;
}

std::vector<int64_t> EvenBounds(int64_t size, int parts) {
  std::vector<int64_t> bounds;
  for (int64_t part = 0; part <= parts; ++part) {
    bounds.push_back(part * (size / parts) + std::min(part, size % parts));
  }
  return bounds;
}

}  // namespace lockstep
