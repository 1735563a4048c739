#include "kernels/cuda/plan/dnn_steps.h"
#include "kernels/cuda/plan/kernels.h"

namespace lockstep::cuda {
namespace {

// As cuDNN takes it: a matrix is images of one pixel, and a vector is one such image.
Operand AsImages(const Operand& operand) {
  const TensorDesc& desc = operand.desc;
  if (desc.rank() == 1) return operand.OnlyAlong(1, 4);
  if (desc.rank() == 4) return operand;
  return operand.As({desc.shape[0], desc.shape[1], 1, 1}, {desc.strides[0], desc.strides[1], 1, 1});
}

// Adds cuDNN's kernel for operands in its terms, if it has one. The first input is an activation.
bool TryDnnNorm(Chain& chain, std::vector<Operand> inputs, std::vector<Operand> outputs) {
  const TensorDesc x = AsImages(inputs[0]).desc;
  if (gpu::PopulationOf(x) < 2) return false;
  KernelSpec spec = {chain.spec().op};
  for (auto* operands : {&inputs, &outputs}) {
    for (Operand& operand : *operands) {
      const DType dtype = operand.desc.rank() == 1 ? DType::kF32 : x.dtype;
      if (operand.desc.dtype != dtype) return false;
      operand = AsImages(operand);
      (operands == &inputs ? spec.inputs : spec.outputs)
          .push_back(ImagesIn(gpu::OrderOf(x), dtype, operand.desc.shape));
    }
  }
  const DnnPlan* plan = FindDnnPlan(chain, spec);
  if (plan != nullptr) AddDnnPlan(chain, *plan, spec, inputs, outputs);
  return plan != nullptr;
}

}  // namespace

// cuDNN has engines only for channels in whole vectors. Generated kernels do the rest.
void Plan(const kernel::BatchNorm& op, Chain& chain) {
  if (chain.ZeroOutputsIfEmpty({0})) return;
  const Operand mean = chain.Output(1);
  const Operand scale = chain.Temporary(mean.desc);
  if (!TryDnnNorm(chain, {chain.Input(0), chain.Input(1), chain.Input(2)},
                  {chain.Output(0), mean, scale})) {
    return gpu::Plan(op, chain);
  }
  chain.Assign({chain.Output(2)},
               {Term(ExprOp::kRelu, {1.0 / (Term(scale) * scale) - op.epsilon})});
}

void Plan(const kernel::BatchNormGrad& op, Chain& chain) {
  if (chain.ZeroOutputsIfEmpty({0})) return;
  const Operand scale = gpu::AddInverseDeviation(op, chain);
  if (!TryDnnNorm(chain, {chain.Input(0), chain.Input(1), chain.Input(2), chain.Input(3), scale},
                  {chain.Output(0), chain.Output(1), chain.Output(2)})) {
    gpu::FinishBatchNormGrad(scale, chain);
  }
}

}  // namespace lockstep::cuda
