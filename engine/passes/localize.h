#pragma once

#include "engine/graph/graph.h"

namespace lockstep {

// One rank's view of a partitioned graph: its own shapes, which may be uneven or empty, and no
// placements. Collectives keep their order.
Graph Localize(const Graph& graph, int rank);

}  // namespace lockstep
