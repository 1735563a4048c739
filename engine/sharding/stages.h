#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/sharding/parallelism.h"

namespace lockstep {

// The ports that one pass hands to the next stage's, by name. That stage may only hand them on.
using Handover = std::map<std::string, Value>;

struct StagePass {
  Graph graph;
  Handover receives;
  Handover sends;
};

// What one stage does for a micro-batch. The last one does it all in `forward`.
struct StagePasses {
  StagePass forward;
  StagePass backward;
};

// Cuts a partitioned graph into its stages. Whatever one pass leaves to another becomes a port in
// the micro-batch's slot, of that family.
std::vector<StagePasses> CutStages(const Graph& graph, const Parallelism& mesh,
                                   const std::string& family);

struct PipelineTurn {
  int round = 0;
  bool backward = false;

  bool operator==(const PipelineTurn&) const = default;
};

// Narayanan et al.'s one forward, one backward: a stage has no more micro-batches in flight than
// there are stages from it to the last.
std::vector<PipelineTurn> OneForwardOneBackward(int stage, int stages, int rounds);

}  // namespace lockstep
