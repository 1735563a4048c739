#pragma once

#include <vector>

#include "engine/onnx/onnx_graph.h"

// Both throw kBadInput.
namespace lockstep::onnx {

// The graph's nodes, with each call of one of the model's functions replaced by its body.
std::vector<Node> WithoutFunctions(const Model& model);

// Puts each node after those that it reads, and otherwise keeps their order. Refuses a cycle, and a
// value that is made twice or never.
void SortNodes(FileGraph& graph);

}  // namespace lockstep::onnx
