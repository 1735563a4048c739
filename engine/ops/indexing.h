#pragma once

#include <cstdint>
#include <vector>

#include "engine/ops/ops.h"

// Choosing and moving elements. A negative index counts from the end. One that is out of range
// reads zeros, and writes nothing.
namespace lockstep {

// A small constant, from its row-major values. Unlike a tensor with data, it can be traced.
inline constexpr int64_t kMostLiteralElements = int64_t{1} << 22;
Tensor Literal(const TensorType& type, const std::vector<double>& values);
// Those of a "literal" node.
std::vector<double> LiteralValues(const OpCall& call);

// Sizes of 1, put in or taken out.
Tensor Unsqueeze(const Tensor& x, int64_t axis);
Tensor Squeeze(const Tensor& x, int64_t axis);
// The other axes keep their order.
Tensor MoveAxis(const Tensor& x, int64_t from, int64_t to);

// `count` elements from `first` on, `step` apart. It is a view if the step is positive.
Tensor StridedSlice(const Tensor& x, int64_t axis, int64_t first, int64_t count, int64_t step);
// Its inverse: zeros fill the gaps, but none follow the last element.
Tensor Spread(const Tensor& x, int64_t axis, int64_t step);
Tensor Flip(const Tensor& x, int64_t axis);

enum class PadMode : uint8_t { kConstant, kReflect, kEdge, kWrap };
// A negative amount cuts.
Tensor Pad(const Tensor& x, int64_t axis, int64_t before, int64_t after,
           PadMode mode = PadMode::kConstant, double value = 0);

// Gather's gradient: adds each row of a matrix to its place among that many rows of zeros.
Tensor ScatterAdd(const Tensor& rows, const Tensor& indices, int64_t count);

// NumPy's take and take_along_axis. Off the axis, the latter's indices may be fewer than x has.
Tensor Take(const Tensor& x, int64_t axis, const Tensor& indices);
Tensor TakeAlong(const Tensor& x, int64_t axis, const Tensor& indices);
// What TakeAlong gives to Index, and a scatter to IndexPut or IndexAdd.
Tensors IndicesAlong(const Tensor& indices, int64_t axis);

// x[i, j, ...], for indices that broadcast together, one for each leading axis.
Tensor Index(const Tensor& x, const Tensors& indices);
// A copy of x, with `values` added to those elements, or put in their place. Of two that are put in
// one place, the last stays.
Tensor IndexAdd(const Tensor& x, const Tensors& indices, const Tensor& values);
Tensor IndexPut(const Tensor& x, const Tensors& indices, const Tensor& values);

enum class Half : bool { kLower, kUpper };
// Zeroes the rest of each matrix. Diagonal 1 is the one above the main one.
Tensor Triangle(const Tensor& x, Half half, int64_t diagonal = 0);

Tensor CumSum(const Tensor& x, int64_t axis);

}  // namespace lockstep
