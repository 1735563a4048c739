#pragma once

#include <memory>

#include "kernels/cpu/direct/windowed_images.h"
#include "kernels/device.h"

// Convolutions of images with very few channels, as a first layer has, where oneDNN spends most of
// its time between multiplications. Operands are as in winograd.h.
namespace lockstep::cpu {

bool SuitsThinConv(const WindowedImages& images);

std::unique_ptr<Kernel> MakeThinConv(const WindowedImages& images, int threads);
std::unique_ptr<Kernel> MakeThinWeightGrad(const WindowedImages& images, int threads);

}  // namespace lockstep::cpu
