#include "engine/passes/differentiate.h"

#include <map>

#include "engine/autograd/gradients.h"
#include "engine/graph/verifier.h"
#include "engine/passes/ports.h"
#include "engine/passes/rewriter.h"
#include "engine/tensor/tensor_impl.h"

namespace lockstep {

Graph Differentiate(const Graph& graph, const std::vector<std::string>& parameters) {
  Rewriter rewriter(graph);
  std::vector<std::string> names;
  Tensors leaves;
  for (const std::string& name : parameters) {
    if (const Port* input = FindPort(graph.inputs, name)) {
      names.push_back(name);
      leaves.push_back(rewriter[input->value].RequireGrad());
    }
  }

  const Tensors outputs = rewriter.Replay();
  Tensor loss;
  for (size_t i = 0; i < outputs.size(); ++i) {
    rewriter.trace().Output(graph.outputs[i].name, outputs[i]);
    if (graph.outputs[i].name == port::kLoss) loss = outputs[i];
  }

  const Tensors gradients = Gradients(loss, leaves);
  std::multimap<ValueId, size_t> by_position;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined()) by_position.emplace(gradients[i].impl().value, i);
  }
  for (const auto& [position, i] : by_position) {
    rewriter.trace().Output(port::Gradient(names[i]), gradients[i]);
  }
  return Verified(rewriter.trace().Finish(), "differentiate");
}

}  // namespace lockstep
