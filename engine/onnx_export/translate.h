#pragma once

#include <map>
#include <string>

#include "engine/onnx_export/symbolic_graph.h"

namespace lockstep::onnx_export {

inline constexpr int64_t kOperatorSet = 18;

// Puts their composed forms in the place of the ops that ONNX lacks.
Graph WithOnnxOps(Graph graph);

// Adds the nodes of such a graph, and returns the name of its output. `inputs` has the name of each
// port that is read for its values. Those in `tokens` are known to index within their tables.
std::string Translate(const SymbolicGraph& graph, const std::map<std::string, std::string>& inputs,
                      const std::set<std::string>& tokens, GraphBuilder& builder);

}  // namespace lockstep::onnx_export
