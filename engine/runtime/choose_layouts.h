#pragma once

#include "engine/graph/graph.h"
#include "engine/runtime/steps.h"
#include "kernels/device.h"

namespace lockstep {

// Gives each value of a local graph the strides that the device prefers, and copies only where a
// kernel cannot take its input as it lies. Ports and buckets are row-major. Each value gets a block
// of its own, and is copied into its bucket or port: the memory planner removes those copies.
// In a reproducible graph, products and reductions read each value as it would lie had it come
// through a port, since their order of summing follows their inputs' layout.
StepList ChooseLayouts(const Graph& graph, const Device& device, bool reproducible);

}  // namespace lockstep
