#include "engine/passes/sums.h"

#include "engine/graph/verifier.h"
#include "engine/ops/ops.h"
#include "engine/ops/registry.h"
#include "engine/passes/ports.h"
#include "engine/passes/rewriter.h"
#include "kernels/base/error.h"

namespace lockstep {

SumsGraph ExtractSums(const Graph& graph) {
  Rewriter rewriter(graph);
  Trace& trace = rewriter.trace();
  const Tensor later = trace.Input(port::kLaterMicroBatches, {DType::kF32, {}});
  const Tensors outputs = rewriter.Replay();

  std::vector<FoldedState> folded;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = graph.outputs[i].name;
    const Port* state = FindPort(graph.inputs, name);
    if (state == nullptr) {
      trace.Output(name, outputs[i]);
      continue;
    }
    // A module that runs several times in one pass folds several times.
    double decay = 1;
    Tensor sample = Full({DType::kF32, outputs[i].shape()}, 0);
    for (ValueId value = graph.outputs[i].value; value != state->value;) {
      const Node* fold = rewriter.Producer(value);
      if (!IsOp(fold, "fold")) {
        throw BadInput("the model writes ", name,
                       " other than by Fold, so the result would depend ",
                       "on the number of workers");
      }
      sample = sample + decay * Cast(rewriter[fold->inputs[1]], DType::kF32);
      decay *= fold->attributes.Real("decay");
      value = fold->inputs[0];
    }
    trace.Output(port::Folded(name), decay == 1 ? sample : sample * Pow(decay, later));
    folded.push_back({name, outputs[i].type(), decay});
  }
  return {Verified(trace.Finish(), "extract sums"), folded};
}

Graph Accumulate(const Graph& sums) {
  Rewriter rewriter(sums);
  const auto add_to_state = [&](const std::string& name, const Tensor& sum) {
    return rewriter.trace().Input(name, sum.type()) + sum;
  };
  return Verified(rewriter.Rewrite({.finish = add_to_state}), "accumulate");
}

Graph ZeroSums(const Graph& sums) {
  Trace trace;
  for (const auto& [name, value] : sums.outputs) trace.Output(name, Full(sums.type(value), 0));
  return Verified(trace.Finish(), "zero sums");
}

}  // namespace lockstep
