#pragma once

#include "engine/graph/graph.h"

namespace lockstep {

// Rounds to bf16 the factors of every product, and the activations and gradients that come of them.
// Parameters, statistics, sums and the graph's outputs stay as they are. So does every op: rounding
// is a cast there and back, and fusion later stores such values as bf16. It runs after
// differentiation, so that a parameter's gradient is never rounded.
Graph MixPrecision(const Graph& graph);

}  // namespace lockstep
