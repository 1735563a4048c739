#pragma once

#include <string>
#include <vector>

#include "engine/graph/graph.h"

namespace lockstep {

// Adds the gradient of the output port::kLoss with respect to each named input that it depends on,
// as the output port::Gradient(name). These come last, in the order that they are computed. An
// input that is read in several pipeline stages has a gradient for each, port::Gradient(name,
// stage).
Graph Differentiate(const Graph& graph, const std::vector<std::string>& parameters,
                    const std::vector<int>& stage_of_block = {});

}  // namespace lockstep
