#pragma once

#include <string_view>

#include "engine/graph/graph.h"

namespace lockstep {

// Returns the graph if it is well formed: every value is defined once and before its uses, has
// the type that its op infers and a placement that fits it, ports have distinct names, and state
// keeps its type. Otherwise throws an error that names `origin`, the pass that made the graph.
Graph Verified(Graph graph, std::string_view origin);

}  // namespace lockstep
