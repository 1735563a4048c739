#pragma once

#include <string_view>

#include "engine/ops/ops.h"
#include "engine/ops/registry.h"
#include "kernels/base/error.h"

// What the files that define ops share.
namespace lockstep {

// Throws unless `holds`, saying what the op expected and what it got.
void Expect(const OpCall& call, bool holds, std::string_view expected);

inline bool IsFloatOfRank(const TensorType& type, size_t rank) {
  return IsFloat(type.dtype) && type.shape.size() == rank;
}

inline bool IsIndexVector(const TensorType& type, int64_t size) {
  return (type.dtype == DType::kI32 || type.dtype == DType::kI64) && type.shape == Shape{size};
}

// The attribute "axis", checked against the first input.
int AxisOf(const OpCall& call);

// Dimension d has the label d in every operand, except that the `whole` ones cannot be split.
ShardingRule AlignedDims(const OpCall& call, const Axes& whole = {});

// For an op whose attribute "shape" is its output's.
void LocalizeShape(Attributes& attributes, const Types& shards, const Shape& origin);

// The attribute "dtype".
DType DTypeOf(const OpCall& call);

// The attributes "stride" and "padding" of a sliding window.
Attributes WindowAttributes(const kernel::Window& window);
kernel::Window WindowOf(const Attributes& attributes);
std::array<int64_t, 2> PairOf(const Attributes& attributes, std::string_view name);
// The shape [N,channels,OH,OW] that a window of `size` makes of `image`. Throws if it does not fit.
Shape SlideWindow(const Shape& image, int64_t channels, std::array<int64_t, 2> size,
                  const kernel::Window& window);

}  // namespace lockstep
