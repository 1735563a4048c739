#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/graph/graph.h"

// A block is the unit that is recomputed, gathered, and given to a pipeline stage.
namespace lockstep {

// Numbers the sections of a forward graph. A block is a run of nodes from one numbered module, such
// as "layers.3", or else from one of the model's children. A run that reads no state joins its
// neighbour. Each block makes its own views of the state that it reads.
Graph MarkBlocks(Graph forward);

// By block: the module that it starts with.
std::vector<std::string> BlockNames(const Graph& forward);
// By the name of each piece of state: the blocks that read it, ascending.
std::map<std::string, std::vector<int>> BlocksReading(const Graph& forward);

// A forward graph without the blocks that repeat the one before them: the same cost a block, in a
// fraction of the nodes. The others keep their numbers.
struct DistinctBlocks {
  Graph graph;
  std::vector<int> stands_for;  // By block: itself, or the one that it repeats.
};
DistinctBlocks DropRepeatedBlocks(Graph forward, const std::vector<std::string>& trained);

// Gives each block a stage, so that the costliest stage costs the least. No stage is empty.
std::vector<int> BalanceStages(const std::vector<double>& block_costs, int stages);

}  // namespace lockstep
