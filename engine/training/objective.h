#pragma once

#include "engine/tensor/tensor.h"
#include "engine/training/recipe.h"

namespace lockstep {

// Sums over a batch, as f32 scalars. Means come last, from the global count, so that the way the
// batch is split cannot change them.
struct Objective {
  Tensor loss;
  Tensor targets;
  Tensor correct;       // NaN under a model's own loss.
  int64_t classes = 0;  // For cross-entropy.
};

// Throws kBadInput if the outputs and the targets do not fit the loss.
Objective ComputeObjective(Loss loss, const Tensor& outputs, const Tensor& targets);
// From what Module::OwnLoss gives for that many samples.
Objective OwnObjective(const Tensor& loss, int64_t samples);

}  // namespace lockstep
