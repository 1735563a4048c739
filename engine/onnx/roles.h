#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/onnx/onnx_graph.h"

namespace lockstep {

// ONNX calls them all initializers.
enum class Role : uint8_t {
  kParameter,
  kStatistic,  // Of one batch norm.
  kBuffer,     // A constant that is too large to be part of the graph.
  kConstant,
};

// A file's graph, made ready to train.
struct TrainableGraph : onnx::FileGraph {
  std::map<std::string, Role> roles;  // Of the initializers that are read.
  std::vector<std::string> state;  // Those that are no constants, in the order of their first use.
};

// Throws kBadInput, listing the operators that are not supported.
TrainableGraph AssignRoles(onnx::FileGraph graph);

// If the file seems to have been optimized for inference, which merges and drops parameters.
std::optional<std::string> WarningOfLostParameters(const TrainableGraph& graph);

}  // namespace lockstep
