#pragma once

#include <string>
#include <vector>

#include "engine/graph/op_def.h"
#include "engine/onnx_export/graph_builder.h"

namespace lockstep::onnx_export {

// For any pointwise op but a constant. The operands may be any that broadcast together.
std::string AddPointwise(GraphBuilder& builder, const OpCall& call,
                         std::vector<std::string> operands);

// ONNX has no arithmetic on bools, and runtimes have little on bytes.
inline DType ArithmeticType(DType dtype) { return std::max(dtype, DType::kI32); }

}  // namespace lockstep::onnx_export
