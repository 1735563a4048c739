// Cases that are made from other cases.

#include "kernels/layouts.h"
#include "kernels/testing/generators.h"

namespace lockstep::kernel_testing {
namespace {

using kernel::IsAnyOf;

// A term that was rounded to bf16 is off by up to 2^-9 of itself.
constexpr double kEarlyRounding = 0x1p-7;

TensorDesc InBf16(TensorDesc desc) {
  if (desc.dtype == DType::kF32) desc.dtype = DType::kBf16;
  return desc;
}

// Most cases are as training has them: activations and factors in bf16, and sums in f32.
void StoreAsBf16(Dice& dice, Case& test) {
  const bool usual = !dice.OneIn(4);
  const auto narrows = [&](const TensorDesc& desc) {
    if (!usual) return dice.OneIn(2);
    const bool attends = IsAnyOf<kernel::Attention, kernel::AttentionGrad>(test.op);
    return desc.rank() >= (attends ? 4 : 2);
  };
  bool rounds_early = false;
  for (HostTensor& input : test.inputs) {
    if (!narrows(input.desc)) continue;
    input = input.As(InBf16(input.desc));
    rounds_early = IsAnyOf<kernel::Conv, kernel::ConvInputGrad, kernel::ConvWeightGrad,
                           kernel::Attention, kernel::AttentionGrad>(test.op);
  }
  const bool gives_sums = IsAnyOf<kernel::ConvWeightGrad, kernel::ScatterAdd>(test.op) ||
                          (IsAnyOf<kernel::Matmul>(test.op) && dice.OneIn(3));
  for (Output& output : test.outputs) {
    if (rounds_early && output.desc.rank() == 4) output.tolerance.relative = kEarlyRounding;
    if ((usual && gives_sums) || !narrows(output.desc)) continue;
    output.desc = InBf16(output.desc);
  }
}

// Long enough for a device to pad, and rarely in whole vectors.
int64_t Classes(Dice& dice) { return dice.Between(1024, 1160); }

TensorDesc Flipped(TensorDesc matrix) {
  std::swap(matrix.shape[0], matrix.shape[1]);
  std::swap(matrix.strides[0], matrix.strides[1]);
  return matrix;
}

// A bias, a whole addend, or neither.
void MaybeAdd(Dice& dice, Case& product) {
  const TensorDesc& y = product.outputs[0].desc;
  if (dice.OneIn(4)) return;
  const Shape stored = dice.OneIn(3) ? y.shape : Shape{y.shape.back()};
  product.inputs.push_back(
      Values(dice, TensorDesc::RowMajor(y.dtype, stored).BroadcastTo(y.shape)));
}

Case ProductOf(Dice& dice, const TensorDesc& a, const TensorDesc& b, DType dtype) {
  Shape y = a.shape;
  y.back() = b.shape.back();
  Case test = {
      kernel::Matmul{}, {Values(dice, a), Values(dice, b)}, {Rounded(y, a.shape.back() + 1, 2)}};
  test.outputs[0].desc.dtype = dtype;
  MaybeAdd(dice, test);
  return test;
}

// A stack of matrices times one, or times as many.
Case StackedProduct(Dice& dice, DType dtype) {
  const int64_t depth = dice.Size(70);
  Shape a = {dice.Size(70), depth};
  Shape b = {depth, dice.OneIn(4) ? dice.Size(70) : 8 * dice.Size(9)};
  const Shape one = b;
  if (dice.OneIn(3)) {
    a.insert(a.begin(), dice.Between(2, 3));
    b.insert(b.begin(), a[0]);
  }
  const TensorDesc first = dice.Layout(dtype, a);
  return ProductOf(dice, first, dice.Layout(dtype, dice.OneIn(2) ? one : b).BroadcastTo(b), dtype);
}

// Of a first factor that lies by padded columns.
Case TallProduct(Dice& dice, DType dtype) {
  const int64_t rows = Classes(dice);
  const TensorDesc columns = WithPitch(TensorDesc::RowMajor(dtype, {dice.Size(9), rows}), 1168);
  return ProductOf(dice, Flipped(columns), TensorDesc::RowMajor(dtype, {columns.shape[0], 16}),
                   dtype);
}

}  // namespace

Case CaseOf(const KernelCases& row, int seed, DType floats) {
  // Other seeds, so that the kernels which take any type get new cases too.
  Dice dice(floats == DType::kBf16 ? row.count + seed : seed);
  Case test = row.generate(dice);
  if (floats == DType::kBf16 && kernel::MixesFloats(test.op)) StoreAsBf16(dice, test);
  return test;
}

Case ActivatedMatmulCase(int seed) {
  Dice dice(seed);
  const DType dtype = dice.Among({DType::kF32, DType::kBf16});
  const ExprOp activation = dice.Among({ExprOp::kRelu, ExprOp::kGeluTanh});
  Case test = dice.OneIn(8) ? TallProduct(dice, dtype) : StackedProduct(dice, dtype);
  test.op = kernel::Matmul{activation};
  if (activation == ExprOp::kGeluTanh) {
    if (dice.OneIn(2)) test.outputs.push_back(test.outputs[0]);
    // It may be taken of the rounded product.
    if (dtype == DType::kBf16) test.outputs[0].tolerance = {kEarlyRounding, 0.1};
  }
  return test;
}

Case LogitsMatmulCase(int seed, const Device& device) {
  Dice dice(seed);
  const DType dtype = dice.Among({DType::kF32, DType::kBf16});
  const int64_t classes = Classes(dice);
  const int64_t width = 8 * dice.Size(3);
  const int64_t samples = dice.Between(1, 3);
  const int64_t length = dice.Size(9);
  const auto logits = [&](const Shape& shape) {
    return WithPitch(TensorDesc::RowMajor(dtype, shape), device.PitchOfLogits(classes, dtype));
  };
  const TensorDesc stacked = logits({samples, length, classes});
  const TensorDesc weight = TensorDesc::RowMajor(dtype, {classes, width});
  switch (dice.Between(0, 2)) {
    case 0:
      return ProductOf(dice, stacked, weight.BroadcastTo({samples, classes, width}), dtype);
    case 1:
      return ProductOf(dice, Flipped(logits({length, classes})),
                       TensorDesc::RowMajor(dtype, {length, width}), DType::kF32);
    default:
      Case test = ProductOf(dice, TensorDesc::RowMajor(dtype, {samples, length, width}),
                            Flipped(weight).BroadcastTo({samples, width, classes}), dtype);
      test.outputs[0].desc = stacked;
      test.outputs[0].keep_layout = true;
      return test;
  }
}

}  // namespace lockstep::kernel_testing
