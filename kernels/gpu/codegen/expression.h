#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "kernels/expr.h"

namespace lockstep::gpu {

// As source/elements.h calls it.
std::string_view TypeName(DType dtype);

// Statements that define v0, v1 and so on, one for each instruction, from the elements that
// `element_of` gives for each input.
std::string WriteInstructions(const Expr& expr, DType wide,
                              const std::function<std::string(size_t)>& element_of);

}  // namespace lockstep::gpu
