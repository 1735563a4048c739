#pragma once

#include "engine/tensor/tensor.h"

namespace lockstep {

// The gradient of a single value with respect to each of `tensors`, by one reverse walk of the
// tape. It computes them for tensors with data, and adds their nodes to the graph for traced ones.
// A tensor that the value does not depend on gets an undefined gradient.
Tensors Gradients(const Tensor& value, const Tensors& tensors);

struct WalkOptions {
  // Frees the operands of each step once it has been passed, so that it cannot be passed again.
  bool release = false;
  // Puts the gradients on the tape themselves, for a derivative of higher order.
  bool record = false;
};

// The same for any `values`, each with a gradient of its own type to start from.
Tensors Gradients(const Tensors& values, const Tensors& seeds, const Tensors& tensors,
                  WalkOptions options);

// Walks all that the values depend on, and gives the gradients to the tape's observers.
void Backward(const Tensors& values, const Tensors& seeds, WalkOptions options);

}  // namespace lockstep
