// Cases that are made from other cases.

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
  const Shape y = {dice.Size(70), dice.OneIn(4) ? dice.Size(70) : 8 * dice.Size(9)};
  const int64_t depth = dice.Size(70);
  const ExprOp activation = dice.Among({ExprOp::kRelu, ExprOp::kGeluTanh});
  Output result = Rounded(y, depth + 1, 2);
  result.desc.dtype = dtype;
  Case test = {kernel::Matmul{activation},
               {Values(dice, dice.Layout(dtype, {y[0], depth})),
                Values(dice, dice.Layout(dtype, {depth, y[1]}))},
               {result}};
  if (!dice.OneIn(4)) {
    test.inputs.push_back(Values(dice, TensorDesc::RowMajor(dtype, {y[1]}).BroadcastTo(y)));
  }
  if (activation == ExprOp::kGeluTanh) {
    if (dice.OneIn(2)) test.outputs.push_back(result);
    // It may be taken of the rounded product.
    if (dtype == DType::kBf16) test.outputs[0].tolerance = {kEarlyRounding, 0.1};
  }
  return test;
}

}  // namespace lockstep::kernel_testing
