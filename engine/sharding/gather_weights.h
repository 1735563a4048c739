#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "engine/graph/graph.h"

namespace lockstep {

// How long a gathered weight is kept.
enum class GatherSpan : uint8_t {
  kSection,
  kGraph,
  kStep,  // In a port, which GatherForStep fills.
};

// Shards the rows of those weights over the replicas, and has each gathered where it is first read
// in its span. One that is read as bf16 is rounded before it travels.
Graph GatherWeights(const Graph& graph, const std::set<std::string>& weights, GatherSpan span);

// Fills the ports that these graphs read their kStep weights from. It is yet to be partitioned.
Graph GatherForStep(const std::vector<const Graph*>& readers);

// In a partitioned graph, starts each weight's gather a section ahead.
Graph PrefetchWeights(Graph graph);

}  // namespace lockstep
