#pragma once

#include "engine/graph/graph.h"

namespace lockstep {

// Applies identities that save work on any device. It is worth running both before and after
// differentiation.
Graph Simplify(const Graph& graph);

}  // namespace lockstep
