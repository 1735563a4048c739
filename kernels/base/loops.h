#pragma once

#include <cstdint>
#include <vector>

#include "kernels/base/shape.h"

namespace lockstep {

// The order in memory of the input with the most bytes of its own. Axes that it only repeats keep
// their row-major places.
Axes LeadingAxisOrder(const std::vector<TensorDesc>& inputs, int rank);

// One level of a loop nest over operands of one shape.
struct Loop {
  int64_t size = 1;
  Strides strides;  // One for each operand.
};

// The fewest loops that visit the axes in `order`, outermost first, but at least two.
std::vector<Loop> NestLoops(const std::vector<TensorDesc>& operands, const Axes& order);

}  // namespace lockstep
