#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/base/shape.h"

namespace lockstep {

// How the ranks of a mesh axis hold one global value.
struct Placement {
  enum class Kind : uint8_t {
    kReplicated,  // Each has all of it.
    kSharded,     // Each has a part.
    kPartial,     // Each has a tensor of the whole shape, and the value is their sum.
  };

  Kind kind = Kind::kReplicated;
  // Dimension `dim` is the product of two factors, `outer` and bounds.back(). Rank r has all of
  // the first, and [bounds[r], bounds[r + 1]) of the second. Naming a factor lets a split pass
  // through a reshape. Empty bounds leave the split to the partitioner.
  int dim = 0;
  int64_t outer = 1;
  std::vector<int64_t> bounds;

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

// Cuts `size` into `parts` runs that differ by at most one, the longer ones first.
std::vector<int64_t> EvenBounds(int64_t size, int parts);

}  // namespace lockstep
