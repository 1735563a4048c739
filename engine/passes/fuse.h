#pragma once

#include "engine/graph/graph.h"

namespace lockstep {

// Turns a local graph into few kernels. Ops that have no kernel become their composed form, a
// bias joins its matmul, connected pointwise ops become one expression, and a sum takes in the
// pointwise ops that only it uses.
Graph Fuse(const Graph& graph);

}  // namespace lockstep
