#pragma once

#include "engine/tensor/tensor.h"

namespace lockstep {

// For |x| <= pi/2, where the Taylor series to x^13 is exact in f32.
Tensor SineOfSmallAngle(const Tensor& x);

}  // namespace lockstep
