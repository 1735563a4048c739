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

// Says that each rank computes the sums of its own samples, and that they are to be added up.
Graph SumOverRanks(const Graph& sums);

// The rest take partitioned graphs, whose outputs are sums but for those in a slot.

// Their sums, as the inputs of a graph with no nodes.
Graph SumsAsInputs(const std::vector<const Graph*>& graphs);
// Each sum becomes state, to which the run adds.
Graph Accumulate(Graph graph);
// The same, but the state is a total over all replicas, to which their terms are added in their
// order. So if they run consecutive micro-batches, it has the bits that one replica would give it.
Graph AccumulateInOrder(Graph graph, int replicas);
// Places the inputs of SumsAsInputs as that state is: replicas share out the rows of a matrix's
// gradient, and each has all of a smaller sum.
Graph PlaceAsOrderedTotals(Graph sums, int replicas);
// For a rank with no samples: its sums are zeros, and it only serves its data group's collectives.
Graph WithoutSamples(Graph graph);

// Sets each input of the graph to zeros.
Graph ZeroInputs(const Graph& graph);

// `first`, then `second`, which takes the outputs of `first` that its inputs name.
Graph Chain(Graph first, const Graph& second);

}  // namespace lockstep
