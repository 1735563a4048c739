#pragma once

#include "engine/tensor/tensor.h"

// Instructions to the partitioner. On one rank both are the identity.
namespace lockstep {

// Every rank gets the whole of x here, rather than wherever it is first needed.
Tensor Replicate(const Tensor& x);

// Each rank computed its own x, from inputs of its own. The result is their sum.
Tensor SumOverRanks(const Tensor& x);

}  // namespace lockstep
