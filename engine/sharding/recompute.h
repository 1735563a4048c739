#pragma once

#include <vector>

#include "engine/graph/graph.h"
#include "engine/sharding/parallelism.h"

// Passes that compute a value again where it is needed, rather than keep it until then. A random op
// is a pure function, so it gives the same numbers again. They keep placements.
namespace lockstep {

// Each block's backward pass starts from the block's inputs. The last block's follows at once, and
// so is left alone.
Graph RecomputeBlocks(const Graph& graph);

// A block's backward pass computes again whatever is a pointwise function of values that it keeps
// anyway, such as an activation of which it needs the input too.
Graph RemakePointwiseValues(const Graph& graph);

// Each section makes its own views and roundings of the weights. The last block is one section.
Graph RemakeWeightsInEachSection(const Graph& graph);

// Each pass of each pipeline stage makes its own views, widenings and constants, so that only what
// is behind them is kept or sent.
Graph RemakeCheapValuesInEachStage(const Graph& graph, const Parallelism& mesh);

// By value: whether it is state, perhaps seen another way or in another type.
std::vector<bool> FormsOfState(const Graph& graph);
// With the backward pass of the last block counted as part of its forward pass.
Section MergedSection(Section section, int last_block);
int LastBlock(const Graph& graph);

}  // namespace lockstep
