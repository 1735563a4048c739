#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/nn/module.h"

// A Graph has static shapes. This one stands for the graphs of every size of batch.
namespace lockstep {

// For a batch of n samples, an attribute is its entry in `base`, plus n times any in `per_sample`.
struct AnyBatchNode {
  const OpDef* op = nullptr;
  Attributes base;
  Attributes per_sample;
  std::vector<ValueId> inputs;
  int outputs = 1;  // How many.
  std::string scope;

  // Throws kBadInput if the two parts of an attribute do not fit each other.
  Attributes AttributesFor(int64_t samples) const;
};

// Values are numbered in order: the inputs, and then each node's outputs.
struct AnyBatchGraph {
  std::vector<std::string> inputs;
  std::vector<AnyBatchNode> nodes;
  std::vector<Port> outputs;
};

// A size that models are unlikely to have for any other dimension.
inline constexpr int64_t kUnusualBatch = 1009;

TensorType BatchOf(TensorType sample, int64_t samples);

// Fits the graphs that `trace` gives for two large batches, and checks the fit on a small one.
// Throws kBadInput, naming the module, if the size of the batch decides which ops run, or enters
// an attribute in any way but as a·n + b.
AnyBatchGraph FitToAnyBatch(const std::function<Graph(int64_t samples)>& trace);

// For a graph that has no batch.
AnyBatchGraph WithoutBatch(const Graph& graph);

// Runs or traces each node in the scope that it was made in, and returns the outputs.
NamedTensors Replay(const AnyBatchGraph& graph, int64_t samples,
                    const std::function<Tensor(const std::string& input)>& input);

}  // namespace lockstep
