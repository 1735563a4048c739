#pragma once

#include "kernels/cpu/direct/windowed_images.h"

namespace lockstep::cpu {

// kernel::Pool and kernel::PoolGrad for maxima, with vectors along the channels.
void MaxPool(const WindowedImages& images, const float* x, float* y, int threads);
void MaxPoolGrad(const WindowedImages& images, const float* dy, const float* x, float* dx,
                 int threads);

}  // namespace lockstep::cpu
