#pragma once

#include <cstdint>
#include <optional>

#include "engine/nn/module.h"
#include "engine/onnx/onnx_graph.h"

namespace lockstep {

// The graph's inputs by their own names, from the data's. Names match; if just one is left on each
// side, so do those. A mask, token types or positions that the data lacks are made. Throws
// kBadInput if they do not fit.
NamedTensors BindInputs(const onnx::FileGraph& graph, NamedTensors data);

// Nothing if the file leaves it open.
std::optional<int64_t> FixedBatchOf(const onnx::FileGraph& graph);

}  // namespace lockstep
