#pragma once

#include <cstdint>
#include <map>

#include "engine/graph/graph.h"

namespace lockstep {

enum class MaskKind : uint8_t { kNone, kCausal, kOther };

// What each attention's mask turned out to be, by the number of its softmax. Finding that out
// takes memory for the whole mask, so a small batch settles it for all others.
using MaskKinds = std::map<int, MaskKind>;

// A model from elsewhere spells out what we have single ops for: attention, GELU, the root mean
// square norm and small powers. This puts those ops in, which changes results only by rounding. The
// graph must be a trace's, and have no gradients yet.
Graph Recognize(const Graph& forward, MaskKinds& masks);

}  // namespace lockstep
