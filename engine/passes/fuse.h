#pragma once

#include "engine/graph/graph.h"

namespace lockstep {

// Turns a local graph into few kernels. Ops that have no kernel become their composed form, a
// bias joins its matmul, connected pointwise ops become one expression, and a sum takes in the
// pointwise ops that only it uses. The second and the last change how sums are rounded, and depend
// on where the graph was cut, so a reproducible graph goes without.
Graph Fuse(const Graph& graph, bool reproducible = false);

// Joins each bias to a matmul of its own section, in a graph that is not yet cut.
Graph JoinBiases(const Graph& graph);

}  // namespace lockstep
