#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/base/dtype.h"

namespace lockstep {

using Shape = std::vector<int64_t>;
using Strides = std::vector<int64_t>;  // In elements, never negative. 0 repeats an element.
using Axes = std::vector<int64_t>;

int64_t NumElements(const Shape& shape);
std::string ToString(const Shape& shape);  // "[2,3]"

// NumPy's broadcasting; nothing if the shapes do not fit.
std::optional<Shape> BroadcastShapes(const Shape& a, const Shape& b);

Strides RowMajorStrides(const Shape& shape);
// Gapless strides that store the axes in `order`, outermost first.
Strides DenseStrides(const Shape& shape, const Axes& order);

struct TensorType {
  DType dtype = DType::kF32;
  Shape shape;

  int64_t bytes() const { return NumElements(shape) * SizeOf(dtype); }
  bool operator==(const TensorType&) const = default;
};

std::string ToString(const TensorType& type);  // "f32[2,3]"

// How a tensor lies in memory, from its first element.
struct TensorDesc {
  DType dtype = DType::kF32;
  Shape shape;
  Strides strides;

  static TensorDesc RowMajor(DType dtype, const Shape& shape);
  // [N,C,H,W] stored as N,H,W,C.
  static TensorDesc ChannelsLast(DType dtype, const Shape& shape);

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const { return NumElements(shape); }
  // From the first element to the end of the last; 0 if there is none.
  int64_t span_bytes() const;
  // Whether both put every element at the same place. Strides of size-1 axes do not matter.
  bool SameLayout(const TensorDesc& other) const;
  bool IsRowMajor() const;
  // Whether the elements fill their span, each once, in some order of the axes.
  bool IsDense() const;
  // The axes from the largest stride to the smallest; ties keep their order.
  Axes AxisOrder() const;
  // The same data repeated to `target`, which the shape must broadcast to.
  TensorDesc BroadcastTo(const Shape& target) const;
  // The same data under another shape; nothing if that needs a copy.
  std::optional<TensorDesc> Reshaped(const Shape& target) const;

  bool operator==(const TensorDesc&) const = default;
};

}  // namespace lockstep
