#pragma once

#include <map>
#include <string>

#include "engine/graph/graph.h"
#include "engine/tensor/scoped.h"
#include "engine/tensor/tensor.h"

namespace lockstep {

// While it lives, the ops of this thread build a graph instead of running. Traces nest.
class Trace {
 public:
  Trace();

  // Null if ops run at once.
  static Trace* Current();

  // The input of that name, which is declared at the first call.
  Tensor Input(const std::string& name, const TensorType& type, const Placement& placement = {});
  void Output(std::string name, const Tensor& tensor);
  Tensors AddNode(const OpDef& op, const Tensors& inputs, const Attributes& attributes);

  const Graph& graph() const { return graph_; }  // So far.
  // The graph, without what no output needs. It ends the trace's use.
  Graph Finish();

 private:
  Tensor Wrap(ValueId value) const;
  ValueId Unwrap(const Tensor& tensor) const;

  int64_t id_;
  Graph graph_;
  std::map<std::string, ValueId> inputs_;
  Scoped<Trace*> current_;
};

// While it lives, ops run at once, even within a trace.
class Untraced : Scoped<Trace*> {
 public:
  Untraced();
};

}  // namespace lockstep
