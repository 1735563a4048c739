// What surrounds a library's matmul or convolution.
#include "kernels/gpu/plan/kernels.h"

namespace lockstep::gpu {

void Plan(const kernel::Matmul& op, Chain& chain) {
  const KernelSpec& spec = chain.spec();
  const Operand y = chain.Output(0);
  if (y.desc.elements() == 0) return;
  Term sum = 0.0;
  if (spec.inputs[0].elements() > 0) {
    const Operand product = y.desc.dtype == DType::kF32
                                ? y
                                : chain.Temporary(TensorDesc::RowMajor(DType::kF32, y.desc.shape));
    chain.AddProduct(product);
    if (product == y && spec.inputs.size() == 2 && !op.activation) return;
    sum = product;
  }
  if (spec.inputs.size() > 2) sum = sum + chain.Input(2);
  if (!op.activation) return chain.Assign({y}, {sum});
  const Term activated(*op.activation, {sum});
  if (spec.outputs.size() == 1) return chain.Assign({y}, {activated});
  chain.Assign({y, chain.Output(1)}, {activated, sum});
}

void Plan(const kernel::Conv& /*op*/, Chain& chain) {
  const KernelSpec& spec = chain.spec();
  const Operand y = chain.Output(0);
  if (y.desc.elements() == 0) return;
  const bool has_terms = spec.inputs[0].elements() > 0;
  if (has_terms) chain.AddConvolution(y);
  const Term sum = has_terms ? Term(y) : 0.0;
  if (spec.inputs.size() > 2)
    return chain.Assign({y}, {sum + chain.Input(2).Along(1, y.desc.shape)});
  if (!has_terms) chain.Assign({y}, {sum});
}

void Plan(const kernel::ConvInputGrad& /*op*/, Chain& chain) {
  if (!chain.ZeroOutputsIfEmpty({0, 1})) chain.AddConvolution(chain.Output(0));
}

void Plan(const kernel::ConvWeightGrad& /*op*/, Chain& chain) {
  if (!chain.ZeroOutputsIfEmpty({0, 1})) chain.AddConvolution(chain.Output(0));
  if (chain.spec().outputs.size() > 1)
    chain.Sum({chain.Output(1).OnlyAlong(1, 4)}, {chain.Input(1)});
}

}  // namespace lockstep::gpu
