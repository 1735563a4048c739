#pragma once

#include "engine/tensor/tensor.h"

namespace lockstep {

// The gradient of a single value with respect to each of `tensors`, by one reverse walk of the
// tape. It computes them for tensors with data, and adds their nodes to the graph for traced ones.
// A tensor that the value does not depend on gets an undefined gradient.
Tensors Gradients(const Tensor& value, const Tensors& tensors);

}  // namespace lockstep
