#pragma once

#include <span>

#include "engine/graph/op_def.h"

namespace lockstep {

// Appends the instruction of a pointwise op, given those of its inputs, and returns its number.
int AppendPointwise(Expr& expr, const OpCall& call, std::span<const int> operands);

}  // namespace lockstep
