#include "kernels/layouts.h"

namespace lockstep {
namespace {

// The shape without the axes along which `desc` repeats.
Shape StoredShape(const TensorDesc& desc) {
  Shape shape = desc.shape;
  if (desc.elements() == 0) return shape;
  for (int axis = 0; axis < desc.rank(); ++axis) {
    if (desc.strides[axis] == 0) shape[axis] = 1;
  }
  return shape;
}

}  // namespace

void MakeRowMajor(TensorDesc& desc) {
  if (!desc.IsRowMajor()) desc = TensorDesc::RowMajor(desc.dtype, desc.shape);
}

void MakeChannelsLast(TensorDesc& desc) {
  const TensorDesc wanted = TensorDesc::ChannelsLast(desc.dtype, desc.shape);
  if (!desc.SameLayout(wanted)) desc = wanted;
}

void PackRows(TensorDesc& matrix) {
  if (matrix.shape[1] > 1 && matrix.strides[1] != 1) matrix.strides = RowMajorStrides(matrix.shape);
}

TensorDesc WithPitch(const TensorDesc& desc, int64_t pitch) {
  Shape padded = desc.shape;
  padded.back() = pitch;
  return {desc.dtype, desc.shape, RowMajorStrides(padded)};
}

void Widen(TensorDesc& desc) {
  if (desc.dtype != DType::kBf16) return;
  desc.dtype = DType::kF32;
  if (desc.IsDense()) return;
  const Shape stored = StoredShape(desc);
  desc = TensorDesc{desc.dtype, stored, DenseStrides(stored, desc.AxisOrder())}.BroadcastTo(
      desc.shape);
}

void WidenAll(KernelSpec& spec) {
  for (TensorDesc& input : spec.inputs) Widen(input);
  for (TensorDesc& output : spec.outputs) Widen(output);
}

KernelSpec Conversion(TensorDesc from, TensorDesc to) {
  from.shape = to.shape = StoredShape(to);
  if (from.dtype == to.dtype) return {kernel::Copy{}, {from}, {to}};
  Expr cast = Expr::Identity(from.dtype);
  cast.results = {cast.Add(ExprOp::kCast, to.dtype, {0})};
  return {kernel::Elementwise{cast}, {from}, {to}};
}

}  // namespace lockstep
