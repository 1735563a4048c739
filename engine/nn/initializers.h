#pragma once

#include <cstdint>

#include "engine/nn/module.h"

namespace lockstep::nn {

Initializer Constant(double value);
Initializer Normal(double deviation);
// PyTorch's default for linear and convolution layers: uniform within ±1/sqrt(fan_in).
Initializer FanInUniform(int64_t fan_in);

}  // namespace lockstep::nn
