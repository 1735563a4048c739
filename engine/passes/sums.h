#pragma once

#include <string>
#include <vector>

#include "engine/graph/graph.h"

// All that a micro-batch contributes to a step is a set of sums. So micro-batches can run in any
// order and on any rank, and none of them writes the model's state.
namespace lockstep {

// State that a forward pass multiplies by `decay` and then adds to.
struct FoldedState {
  std::string name;
  TensorType type;
  double decay = 1;
};

struct SumsGraph {
  Graph graph;  // Every output is a sum.
  std::vector<FoldedState> folded;
};

// Replaces each write of state by the output port::Folded(name): what is left of this
// micro-batch's sample once the later ones have decayed it. Throws unless each write is a Fold.
SumsGraph ExtractSums(const Graph& graph);

// Each output becomes state, to which the run adds.
Graph Accumulate(const Graph& sums);

// The same outputs, as zeros.
Graph ZeroSums(const Graph& sums);

}  // namespace lockstep
