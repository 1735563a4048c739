#pragma once

#include <functional>
#include <vector>

#include "engine/tensor/trace.h"

namespace lockstep {

// Replays a graph into a new trace, so that a pass is written with ordinary ops on tensors.
// Values and nodes in this interface are the old graph's.
class Rewriter {
 public:
  struct Hooks {
    // The tensors that stand for a node's outputs; none, to keep the node.
    std::function<Tensors(const Node&)> replace;
    // What stands for an output. It is called as soon as the output is computed, so that the nodes
    // it adds run then too.
    std::function<Tensor(const std::string& name, const Tensor&)> finish;
  };

  // Declares the inputs. The graph must outlive the rewriter.
  explicit Rewriter(const Graph& graph);

  // Replays the nodes, and returns a tensor for each of the old graph's outputs.
  Tensors Replay(const Hooks& hooks = {});
  // Replays the nodes, and returns the new graph, with the old one's outputs.
  Graph Rewrite(const Hooks& hooks);

  const Tensor& operator[](ValueId value) const { return tensors_[value]; }
  Tensors InputsOf(const Node& node) const;
  // Null for an input.
  const Node* Producer(ValueId value) const { return producers_[value]; }
  // The producer, unless the value has other users too.
  const Node* PrivateProducer(ValueId value) const;

  Trace& trace() { return trace_; }

 private:
  const Graph& graph_;
  std::vector<const Node*> producers_;
  std::vector<int> uses_;
  Trace trace_;
  Tensors tensors_;
};

}  // namespace lockstep
