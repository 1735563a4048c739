#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/tensor/tensor.h"

// Values that depend on no input, worked out on the host while a graph is built. The graph's values
// must be numbered in order of definition, as a trace's are.
namespace lockstep {

// Gives `read` the value as a tensor with data, which must not outlive the call. Returns false, and
// does not call it, if the value depends on an input, or on a tensor of over `most_elements`.
bool WithConstant(const Graph& graph, ValueId value, int64_t most_elements,
                  const std::function<void(const Tensor&)>& read);

// The row-major values of a small tensor that has data, or is a constant of the current trace.
std::optional<std::vector<double>> KnownValues(const Tensor& tensor);

}  // namespace lockstep
