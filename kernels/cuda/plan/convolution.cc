#include <algorithm>
#include <utility>

#include "kernels/base/error.h"
#include "kernels/cuda/plan/dnn_steps.h"
#include "kernels/cuda/plan/kernels.h"
#include "kernels/layouts.h"

namespace lockstep::cuda {
namespace {

DType FactorType(const KernelSpec& spec) {
  return std::max(spec.inputs[0].dtype, spec.inputs[1].dtype);
}

// cuDNN's kernels for tensor cores read channels last, and its others channels first.
ImageOrder FastOrder(const KernelSpec& spec, bool tf32) {
  return tf32 || FactorType(spec) == DType::kBf16 ? ImageOrder::kChannelsLast
                                                  : ImageOrder::kChannelsFirst;
}

}  // namespace

// What cuDNN lacks in the fast way, it may have in its most general: f32, with channels first.
void Chain::AddConvolution(const Operand& result) {
  const KernelSpec& own = spec();
  for (const auto& [order, dtype] : {std::pair{FastOrder(own, context_.tf32), FactorType(own)},
                                     {ImageOrder::kChannelsFirst, DType::kF32}}) {
    const KernelSpec wanted = {
        own.op,
        {ImagesIn(order, dtype, own.inputs[0].shape), ImagesIn(order, dtype, own.inputs[1].shape)},
        {ImagesIn(order, dtype, result.desc.shape)}};
    if (const DnnPlan* plan = FindDnnPlan(*this, wanted)) {
      return AddDnnPlan(*this, *plan, wanted, {Input(0), Input(1)}, {result});
    }
  }
  throw Failure("cuDNN has no engine that convolves ", ToString(own.inputs[0].shape), " and ",
                ToString(own.inputs[1].shape), " into ", ToString(result.desc.shape));
}

void ChooseLayouts(const kernel::Conv& /*op*/, KernelSpec& spec, bool tf32) {
  if (FactorType(spec) != DType::kBf16) WidenAll(spec);
  gpu::OrderImages(FastOrder(spec, tf32), spec);
}

void ChooseLayouts(const kernel::ConvWeightGrad& op, KernelSpec& spec, bool tf32) {
  ChooseLayouts(static_cast<const kernel::Conv&>(op), spec, tf32);
  MakeRowMajor(spec.outputs[0]);
}

}  // namespace lockstep::cuda
