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

// Convolves the first two inputs into `result`. What cuDNN lacks in the fast way, it may have in
// its most general: f32, with channels first.
void AddConvolution(Chain& chain, const Operand& result) {
  const KernelSpec& own = chain.spec();
  for (const auto& [order, dtype] :
       {std::pair{FastOrder(own, chain.context().tf32), FactorType(own)},
        {ImageOrder::kChannelsFirst, DType::kF32}}) {
    const KernelSpec spec = {
        own.op,
        {ImagesIn(order, dtype, own.inputs[0].shape), ImagesIn(order, dtype, own.inputs[1].shape)},
        {ImagesIn(order, dtype, result.desc.shape)}};
    if (const DnnPlan* plan = FindDnnPlan(chain, spec)) {
      return AddDnnPlan(chain, *plan, spec, {chain.Input(0), chain.Input(1)}, {result});
    }
  }
  throw Failure("cuDNN has no engine that convolves ", ToString(own.inputs[0].shape), " and ",
                ToString(own.inputs[1].shape), " into ", ToString(result.desc.shape));
}

}  // namespace

void ChooseLayouts(const kernel::Conv& /*op*/, KernelSpec& spec, bool tf32) {
  if (FactorType(spec) != DType::kBf16) WidenAll(spec);
  OrderImages(FastOrder(spec, tf32), spec);
}

void ChooseLayouts(const kernel::ConvWeightGrad& op, KernelSpec& spec, bool tf32) {
  ChooseLayouts(static_cast<const kernel::Conv&>(op), spec, tf32);
  MakeRowMajor(spec.outputs[0]);
}

void Plan(const kernel::Conv& /*op*/, Chain& chain) {
  const KernelSpec& spec = chain.spec();
  const Operand y = chain.Output(0);
  if (y.desc.elements() == 0) return;
  const bool has_terms = spec.inputs[0].elements() > 0;
  if (has_terms) AddConvolution(chain, y);
  const Term sum = has_terms ? Term(y) : 0.0;
  if (spec.inputs.size() > 2)
    return chain.Assign({y}, {sum + chain.Input(2).Along(1, y.desc.shape)});
  if (!has_terms) chain.Assign({y}, {sum});
}

void Plan(const kernel::ConvInputGrad& /*op*/, Chain& chain) {
  if (!chain.ZeroOutputsIfEmpty({0, 1})) AddConvolution(chain, chain.Output(0));
}

void Plan(const kernel::ConvWeightGrad& /*op*/, Chain& chain) {
  if (!chain.ZeroOutputsIfEmpty({0, 1})) AddConvolution(chain, chain.Output(0));
  if (chain.spec().outputs.size() > 1)
    chain.Sum({chain.Output(1).OnlyAlong(1, 4)}, {chain.Input(1)});
}

}  // namespace lockstep::cuda
