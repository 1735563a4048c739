#pragma once

#include "engine/graph/graph.h"

namespace lockstep {

// Spreads a graph over the ranks of a mesh axis. From the inputs' placements and each op's
// sharding rule it places every value, and inserts what turns one placement into another. Outputs
// come out replicated. Shapes stay global, so that one graph serves every rank: see Localize.
Graph Partition(const Graph& graph, int ranks);

}  // namespace lockstep
