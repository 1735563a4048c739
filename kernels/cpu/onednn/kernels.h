#pragma once

#include <memory>

#include "kernels/device.h"

// The CPU kernels that are built on oneDNN.
namespace lockstep::cpu {

std::string OneDnnVersion();

// Whether the bits of its results may depend on the number of threads.
bool DependsOnThreads(const KernelSpec& spec);

// As Device::ChooseLayouts. A gradient's kernel chooses as its forward kernel does.
void ChooseLayouts(const kernel::Matmul& op, KernelSpec& spec);
void ChooseLayouts(const kernel::Conv& op, KernelSpec& spec);
void ChooseLayouts(const kernel::ConvWeightGrad& op, KernelSpec& spec);
void ChooseLayouts(const kernel::Pool& op, KernelSpec& spec);
void ChooseLayouts(const kernel::LayerNorm& op, KernelSpec& spec);

// As Device::Prepare, for a kernel that runs on up to `threads` threads.
std::unique_ptr<Kernel> Prepare(const kernel::Matmul& op, const KernelSpec& spec, int threads);
std::unique_ptr<Kernel> Prepare(const kernel::Conv& op, const KernelSpec& spec, int threads);
std::unique_ptr<Kernel> Prepare(const kernel::ConvInputGrad& op, const KernelSpec& spec,
                                int threads);
std::unique_ptr<Kernel> Prepare(const kernel::ConvWeightGrad& op, const KernelSpec& spec,
                                int threads);
std::unique_ptr<Kernel> Prepare(const kernel::Pool& op, const KernelSpec& spec, int threads);
std::unique_ptr<Kernel> Prepare(const kernel::PoolGrad& op, const KernelSpec& spec, int threads);
std::unique_ptr<Kernel> Prepare(const kernel::LayerNorm& op, const KernelSpec& spec, int threads);
std::unique_ptr<Kernel> Prepare(const kernel::LayerNormGrad& op, const KernelSpec& spec,
                                int threads);

}  // namespace lockstep::cpu
