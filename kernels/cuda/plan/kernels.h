#pragma once

#include "kernels/cuda/plan/chain.h"
#include "kernels/gpu/plan/kernels.h"

// The kernels for which NVIDIA's libraries call for another way than gpu/plan/kernels.h has.
namespace lockstep::cuda {

// `tf32` matters because tensor cores prefer other layouts.
void ChooseLayouts(const kernel::Matmul& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::Conv& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::ConvWeightGrad& op, KernelSpec& spec, bool tf32);
void ChooseLayouts(const kernel::Pool& op, KernelSpec& spec, bool tf32);

// As Device::FusesActivation.
bool FusesActivation(const KernelSpec& matmul);

void Plan(const kernel::Matmul& op, Chain& chain);
void Plan(const kernel::BatchNorm& op, Chain& chain);
void Plan(const kernel::BatchNormGrad& op, Chain& chain);
void Plan(const kernel::Attention& op, Chain& chain);
void Plan(const kernel::AttentionGrad& op, Chain& chain);

}  // namespace lockstep::cuda
