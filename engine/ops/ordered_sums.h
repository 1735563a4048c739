#pragma once

#include "engine/tensor/tensor.h"

// Ops for sums whose bits must not depend on how their terms are spread over ranks.
namespace lockstep {

// Every rank gets each rank's term of a partial x, stacked along a new first axis.
Tensor GatherTerms(const Tensor& x, int ranks);

// The sum of the squares of each row of a matrix, as a column.
Tensor SumRowSquares(const Tensor& matrix);

}  // namespace lockstep
