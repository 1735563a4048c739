#include "kernels/base/shape.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"

namespace lockstep {
namespace {

Axes AllAxes(size_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

int64_t NumElements(const Shape& shape) {
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  return count;
}

std::string ToString(const Shape& shape) {
  std::string text = "[";
  for (size_t i = 0; i < shape.size(); ++i) absl::StrAppend(&text, i > 0 ? "," : "", shape[i]);
  return text + "]";
}

std::string ToString(const TensorType& type) {
  return absl::StrCat(NameOf(type.dtype), ToString(type.shape));
}

std::optional<Shape> BroadcastShapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) {
      size = shorter[i];
    } else if (shorter[i] != 1 && shorter[i] != size) {
      return std::nullopt;
    }
  }
  return result;
}

Strides RowMajorStrides(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

Strides DenseStrides(const Shape& shape, const Axes& order) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(shape[order[i]], 1);
  }
  return strides;
}

TensorDesc TensorDesc::RowMajor(DType dtype, const Shape& shape) {
  return {dtype, shape, RowMajorStrides(shape)};
}

TensorDesc TensorDesc::ChannelsLast(DType dtype, const Shape& shape) {
  return {dtype, shape, DenseStrides(shape, {0, 2, 3, 1})};
}

int64_t TensorDesc::span_bytes() const {
  if (elements() == 0) return 0;
  int64_t last = 0;
  for (int axis = 0; axis < rank(); ++axis) last += (shape[axis] - 1) * strides[axis];
  return (last + 1) * SizeOf(dtype);
}

bool TensorDesc::SameLayout(const TensorDesc& other) const {
  if (shape != other.shape) return false;
  if (elements() == 0) return true;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

bool TensorDesc::IsRowMajor() const {
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != stride) return elements() == 0;
  }
  return true;
}

bool TensorDesc::IsDense() const {
  return SameLayout({dtype, shape, DenseStrides(shape, AxisOrder())});
}

Axes TensorDesc::AxisOrder() const {
  Axes order = AllAxes(shape.size());
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return strides[a] != strides[b] ? strides[a] > strides[b] : a < b;
  });
  return order;
}

TensorDesc TensorDesc::BroadcastTo(const Shape& target) const {
  TensorDesc result = {dtype, target, Strides(target.size(), 0)};
  const size_t added = target.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == target[added + axis]) result.strides[added + axis] = strides[axis];
  }
  return result;
}

std::optional<TensorDesc> TensorDesc::Reshaped(const Shape& target) const {
  TensorDesc result = RowMajor(dtype, target);
  if (IsRowMajor()) return result;
  // From the innermost axis out, each new axis takes its elements from a run of evenly spaced ones.
  int source = rank() - 1;
  int64_t run_size = 1;
  int64_t run_stride = 1;
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    while (run_size % target[axis] != 0) {
      const int64_t size = shape[source];
      const int64_t stride = strides[source--];
      if (size == 1) continue;
      if (run_size == 1) run_stride = stride;
      if (stride != run_stride * run_size) return std::nullopt;
      run_size *= size;
    }
    result.strides[axis] = run_stride;
    run_stride *= target[axis];
    run_size /= target[axis];
  }
  return result;
}

}  // namespace lockstep
