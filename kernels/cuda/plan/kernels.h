#pragma once

#include "kernels/cuda/plan/chain.h"

namespace lockstep::cuda {

// As Device::ChooseLayouts. A gradient's kernel chooses as its forward kernel does, unless it is
// listed. `tf32` matters because tensor cores prefer other layouts.
void ChooseLayouts(const kernel::Elementwise& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::Reduce& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::ArgMax& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::Copy& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::Gather& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::ScatterAdd& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::Random& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::Matmul& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::Conv& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::ConvWeightGrad& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::Pool& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::LayerNorm& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::BatchNorm& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::Softmax& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::Attention& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::CrossEntropy& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::CrossEntropyGrad& op, KernelSpec& spec, bool tf32);

// As Device::FusesActivation.
bool FusesActivation(const KernelSpec& matmul);

// Each adds the steps of the chain's kernel.
void Plan(const kernel::Elementwise& op, Chain& chain);
void Plan(const kernel::Reduce& op, Chain& chain);
void Plan(const kernel::ArgMax& op, Chain& chain);
void Plan(const kernel::Copy& op, Chain& chain);
void Plan(const kernel::Gather& op, Chain& chain);
void Plan(const kernel::ScatterAdd& op, Chain& chain);
void Plan(const kernel::Random& op, Chain& chain);
void Plan(const kernel::Matmul& op, Chain& chain);
void Plan(const kernel::Conv& op, Chain& chain);
void Plan(const kernel::ConvInputGrad& op, Chain& chain);
void Plan(const kernel::ConvWeightGrad& op, Chain& chain);
void Plan(const kernel::Pool& op, Chain& chain);
void Plan(const kernel::PoolGrad& op, Chain& chain);
void Plan(const kernel::LayerNorm& op, Chain& chain);
void Plan(const kernel::LayerNormGrad& op, Chain& chain);
void Plan(const kernel::BatchNorm& op, Chain& chain);
void Plan(const kernel::BatchNormGrad& op, Chain& chain);
void Plan(const kernel::Softmax& op, Chain& chain);
void Plan(const kernel::Attention& op, Chain& chain);
void Plan(const kernel::AttentionGrad& op, Chain& chain);
void Plan(const kernel::CrossEntropy& op, Chain& chain);
void Plan(const kernel::CrossEntropyGrad& op, Chain& chain);

}  // namespace lockstep::cuda
