#include "kernels/cpu/onednn/bf16.h"

#include <oneapi/dnnl/dnnl.hpp>

#include "kernels/layouts.h"
#include "kernels/matrices.h"

namespace lockstep::cpu {

Bf16Support ProcessorBf16Support() {
  const auto has = [](dnnl::cpu_isa isa) {
    const auto wanted = static_cast<unsigned>(isa);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
  };
  if (has(dnnl::cpu_isa::avx512_core_bf16)) return Bf16Support::kNative;
  return has(dnnl::cpu_isa::avx512_core) ? Bf16Support::kEmulated : Bf16Support::kNone;
}

bool SuitsBf16Products(const KernelSpec& spec) {
  using kernel::IsAnyOf;
  if (!IsAnyOf<kernel::Matmul, kernel::Conv, kernel::ConvInputGrad, kernel::ConvWeightGrad>(
          spec.op)) {
    return false;
  }
  for (const TensorDesc& factor : {spec.inputs[0], spec.inputs[1]}) {
    if (factor.dtype != DType::kBf16 || factor.elements() == 0) return false;
  }
  return IsAnyOf<kernel::Matmul>(spec.op) || !HasFewChannels(spec);
}

bool HasFewChannels(const KernelSpec& convolution) {
  constexpr int64_t kLeastChannels = 16;
  const bool gives_weight = kernel::IsAnyOf<kernel::ConvWeightGrad>(convolution.op);
  return (gives_weight ? convolution.outputs[0] : convolution.inputs[1]).shape[1] < kLeastChannels;
}

void WidenAllButFactors(KernelSpec& spec) {
  if (spec.outputs.size() > 1) Widen(spec.outputs[1]);
  if (spec.inputs.size() < 3) return;
  TensorDesc& addend = spec.inputs[2];
  if (!kernel::IsAnyOf<kernel::Matmul>(spec.op)) return Widen(addend);
  // Any other addend is copied to the output first.
  if (IsBias(addend)) return;
  Widen(addend);
  Widen(spec.outputs[0]);
}

}  // namespace lockstep::cpu
