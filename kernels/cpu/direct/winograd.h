#pragma once

#include <memory>

#include "kernels/cpu/direct/windowed_images.h"
#include "kernels/device.h"

// 3×3 convolutions of stride 1 with 16 multiplications where the direct way has 36. oneDNN has no
// such kernel for x86. Operands are those of kernel_spec.h, in f32 and not empty: images are
// channels-last and the rest row-major.
namespace lockstep::cpu {

// In all of these, `images` describes the forward convolution, which has one group.
bool SuitsWinograd(const WindowedImages& images);

std::unique_ptr<Kernel> MakeWinogradConv(const WindowedImages& images, int threads);
std::unique_ptr<Kernel> MakeWinogradInputGrad(const WindowedImages& images, int threads);
std::unique_ptr<Kernel> MakeWinogradWeightGrad(const WindowedImages& images, int threads);

}  // namespace lockstep::cpu
