#pragma once

#include "engine/graph/graph.h"

namespace lockstep {

// The part of fusion that leaves no f32 copy of a bf16 value in memory. Views move to the bf16
// value, kernels read and write it themselves, and each pointwise reader gets a cast of its own to
// fuse with. No result changes.
Graph StoreBf16(const Graph& graph);

}  // namespace lockstep
