#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/graph/graph.h"
#include "engine/ops/placement_ops.h"

namespace lockstep {

struct PartitionOptions {
  std::string group = kDataGroup;  // The ranks that its collectives run among.
  // Where an output goes, as soon as it is computed; nothing leaves it as it comes. Without this,
  // all outputs are replicated at the end.
  std::function<std::optional<Placement>(const std::string& output)> place_output;
};

// Spreads a graph over the ranks of one mesh axis. From the inputs' placements and each op's
// sharding rule it places every value, and inserts what turns one placement into another. Shapes
// stay global, so that one graph serves every rank. What Localize makes of that can be partitioned
// again, over another axis.
Graph Partition(const Graph& graph, int ranks, const PartitionOptions& options = {});

}  // namespace lockstep
