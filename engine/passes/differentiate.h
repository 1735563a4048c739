#pragma once

#include <string>
#include <vector>

#include "engine/graph/graph.h"

namespace lockstep {

// Adds the gradient of the output port::kLoss with respect to each named input that it depends on,
// as the output port::Gradient(name). These come last, in the order that they are computed.
Graph Differentiate(const Graph& graph, const std::vector<std::string>& parameters);

}  // namespace lockstep
