#include "engine/graph/placement.h"

#include <numeric>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

int64_t SizeBefore(const Shape& shape, int dim) {
  return NumElements(Shape(shape.begin(), shape.begin() + dim));
}

int64_t SizeAfter(const Shape& shape, int dim) {
  return NumElements(Shape(shape.begin() + dim + 1, shape.end()));
}

}  // namespace

Bounds::Bounds(int64_t units, int parts, int64_t unit) : parts_(parts), units_(units), unit_(unit) {
  if (parts < 1 || units < 0 || unit < 1)
    throw BadInput("cannot cut ", units, " units into ", parts, " parts");
  if (units == 0) unit_ = 1;
  if (units == 0 || units % parts != 0) return;
  unit_ *= units / parts;
  units_ = parts;
}

Bounds Bounds::Of(const std::vector<int64_t>& list) {
  int64_t unit = 0;
  for (const int64_t bound : list) {
    if (bound < 0) throw BadInput("the bounds ", ToString(list), " are negative");
    unit = std::gcd(unit, bound);
  }
  unit = std::max<int64_t>(unit, 1);
  const Bounds bounds(list.empty() ? 0 : list.back() / unit, static_cast<int>(list.size()) - 1,
                      unit);
  if (bounds.List() != list) throw BadInput("the bounds ", ToString(list), " are not even");
  return bounds;
}

std::vector<int64_t> Bounds::List() const {
  std::vector<int64_t> list;
  for (int part = 0; parts_ > 0 && part <= parts_; ++part) list.push_back((*this)[part]);
  return list;
}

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
    if (bounds.unit() * unit % after != 0) continue;
    return Placement{kind, target, rows / before,
                     Bounds(bounds.units(), bounds.parts(), bounds.unit() * unit / after)};
  }
  return std::nullopt;
}

}  // namespace lockstep
