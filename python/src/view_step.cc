#include "python/src/view_step.h"

#include "engine/ops/indexing.h"
#include "engine/tensor/context.h"
#include "kernels/base/error.h"

namespace lockstep::python {

std::optional<View> ViewStep::Locate(const TensorDesc& whole) const {
  if (kind == Kind::kReshape) {
    std::optional<TensorDesc> reshaped = whole.Reshaped(numbers);
    if (!reshaped) return std::nullopt;
    return View{std::move(*reshaped)};
  }
  if (kind == Kind::kExpand) return View{whole.BroadcastTo(numbers)};
  View view = {whole};
  Shape& shape = view.desc.shape;
  Strides& strides = view.desc.strides;
  if (kind == Kind::kPermute) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      shape[i] = whole.shape[numbers[i]];
      strides[i] = whole.strides[numbers[i]];
    }
  } else if (kind != Kind::kDetach) {
    shape[axis] = count;
    if (view.desc.elements() > 0) view.offset = start * strides[axis];
    strides[axis] *= stride;
    if (kind == Kind::kSelect) {
      shape.erase(shape.begin() + axis);
      strides.erase(strides.begin() + axis);
    }
  }
  return view;
}

Tensor ViewStep::Take(const Tensor& whole) const {
  switch (kind) {
    case Kind::kReshape:
      return Reshape(whole, numbers);
    case Kind::kPermute:
      return Permute(whole, numbers);
    case Kind::kExpand:
      return BroadcastTo(whole, numbers);
    case Kind::kSlice:
      return StridedSlice(whole, axis, start, count, stride);
    case Kind::kSelect:
      return Squeeze(Slice(whole, axis, start, start + 1), axis);
    case Kind::kDetach:
      break;
  }
  if (!IsFloat(whole.dtype())) return whole;
  const NoGrad no_grad;
  return StopGradient(whole);
}

Tensor ViewStep::Replace(const Tensor& whole, const Tensor& part) const {
  if (kind == Kind::kPermute) {
    Axes inverse(numbers.size());
    for (int64_t i = 0; i < std::ssize(numbers); ++i) inverse[numbers[i]] = i;
    return Permute(part, inverse);
  }
  if (kind != Kind::kSlice && kind != Kind::kSelect) {
    if (part.elements() == whole.elements()) return Reshape(part, whole.shape());
    throw BadInput("cannot write into a broadcast view, whose elements share memory");
  }
  if (count == 0) return whole;
  const int64_t end = start + (count - 1) * stride + 1;
  const int64_t size = whole.size(axis);
  Tensor middle = kind == Kind::kSelect ? Unsqueeze(part, axis) : part;
  if (stride > 1) {
    Shape along(whole.rank() - axis, 1);
    along[0] = count;
    const Tensor chosen = Less(0, Spread(Full({DType::kF32, along}, 1), 0, stride));
    middle = Where(chosen, Spread(middle, axis, stride), Slice(whole, axis, start, end));
  }
  Tensors pieces = {middle};
  if (start > 0) pieces.insert(pieces.begin(), Slice(whole, axis, 0, start));
  if (end < size) pieces.push_back(Slice(whole, axis, end, size));
  return pieces.size() == 1 ? middle : Concat(pieces, axis);
}

}  // namespace lockstep::python
