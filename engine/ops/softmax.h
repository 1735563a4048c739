#pragma once

#include "engine/tensor/tensor.h"

// Softmax over the last axis in two halves, for composed forms that keep the first.
namespace lockstep {

Tensor LogSumExp(const Tensor& x);
Tensor SoftmaxGiven(const Tensor& x, const Tensor& log_sum_exp);

}  // namespace lockstep
