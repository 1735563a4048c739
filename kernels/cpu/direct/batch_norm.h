#pragma once

#include <memory>

#include "kernels/device.h"

// Batch norm, on images in f32 or bf16. oneDNN keeps one running f32 sum for each channel, which
// loses several digits over a batch of images; these keep their totals in f64.
namespace lockstep::cpu {

// As in kernels/cpu/onednn/kernels.h.
void ChooseLayouts(const kernel::BatchNorm& op, KernelSpec& spec);
std::unique_ptr<Kernel> Prepare(const kernel::BatchNorm& op, const KernelSpec& spec, int threads);
std::unique_ptr<Kernel> Prepare(const kernel::BatchNormGrad& op, const KernelSpec& spec,
                                int threads);

}  // namespace lockstep::cpu
