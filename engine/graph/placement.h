#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/base/shape.h"

namespace lockstep {

// Where the parts of a range meet, when its equal units are dealt out as evenly as they can be, the
// longer parts first. It takes no more room for a thousand parts than for two.
class Bounds {
 public:
  Bounds() = default;  // Of no parts.
  explicit Bounds(int64_t units, int parts, int64_t unit = 1);
  // Throws kBadInput unless the list is such bounds.
  static Bounds Of(const std::vector<int64_t>& list);

  int parts() const { return parts_; }
  int64_t units() const { return units_; }
  int64_t unit() const { return unit_; }
  int64_t extent() const { return units_ * unit_; }
  // From 0 to parts().
  int64_t operator[](int64_t part) const {
    return unit_ * (part * (units_ / parts_) + std::min(part, units_ % parts_));
  }
  std::vector<int64_t> List() const;

  bool operator==(const Bounds&) const = default;

 private:
  int parts_ = 0;
  int64_t units_ = 0;
  int64_t unit_ = 1;  // The largest that there is, so that equal bounds compare equal.
};

// How the ranks of a mesh axis hold one global value.
struct Placement {
  enum class Kind : uint8_t {
    kReplicated,  // Each has all of it.
    kSharded,     // Each has a part.
    kPartial,     // Each has a tensor of the whole shape, and the value is their sum.
  };

  Kind kind = Kind::kReplicated;
  // Dimension `dim` is the product of two factors, `outer` and bounds.extent(). Rank r has all of
  // the first, and [bounds[r], bounds[r + 1]) of the second. Naming a factor lets a split pass
  // through a reshape. Bounds of no parts leave the split to the partitioner.
  int dim = 0;
  int64_t outer = 1;
  Bounds bounds;

  static Placement Partial() { return {Kind::kPartial}; }
  static Placement Sharded(int dim) { return {Kind::kSharded, dim}; }

  bool replicated() const { return kind == Kind::kReplicated; }
  bool sharded() const { return kind == Kind::kSharded; }
  bool partial() const { return kind == Kind::kPartial; }

  // The same split, of another dimension.
  Placement OnDim(int other) const { return {kind, other, outer, bounds}; }
  Shape LocalShape(const Shape& global, int rank) const;
  // The same elements on the same ranks after a reshape; nothing if no factor describes them.
  std::optional<Placement> Reshaped(const Shape& from, const Shape& to) const;

  bool operator==(const Placement&) const = default;
};

}  // namespace lockstep
