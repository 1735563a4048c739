#include "engine/passes/rewriter.h"

#include "engine/tensor/context.h"

namespace lockstep {

Rewriter::Rewriter(const Graph& graph)
    : graph_(graph),
      producers_(Producers(graph)),
      uses_(UseCounts(graph)),
      tensors_(graph.values.size()) {
  for (const auto& [name, value] : graph.inputs) {
    tensors_[value] = trace_.Input(name, graph.type(value), graph.values[value].placement);
  }
}

Tensors Rewriter::Replay(const Hooks& hooks) {
  std::vector<std::vector<size_t>> ports_of(graph_.values.size());
  for (size_t i = 0; i < graph_.outputs.size(); ++i) ports_of[graph_.outputs[i].value].push_back(i);
  Tensors outputs(graph_.outputs.size());
  const auto computed = [&](ValueId value) {
    for (size_t i : ports_of[value]) {
      outputs[i] =
          hooks.finish ? hooks.finish(graph_.outputs[i].name, tensors_[value]) : tensors_[value];
    }
  };

  for (const Port& input : graph_.inputs) computed(input.value);
  for (const Node& node : graph_.nodes) {
    const NameScope scope(node.scope);
    const SectionScope section(node.section);
    Tensors results = hooks.replace ? hooks.replace(node) : Tensors();
    if (results.empty()) results = Apply(*node.op, InputsOf(node), node.attributes);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      tensors_[node.outputs[i]] = results[i];
      computed(node.outputs[i]);
    }
  }
  return outputs;
}

Graph Rewriter::Rewrite(const Hooks& hooks) {
  const Tensors outputs = Replay(hooks);
  for (size_t i = 0; i < outputs.size(); ++i) trace_.Output(graph_.outputs[i].name, outputs[i]);
  return trace_.Finish();
}

Tensors Rewriter::InputsOf(const Node& node) const {
  Tensors inputs;
  for (ValueId input : node.inputs) inputs.push_back(tensors_[input]);
  return inputs;
}

const Node* Rewriter::PrivateProducer(ValueId value) const {
  return uses_[value] == 1 ? producers_[value] : nullptr;
}

}  // namespace lockstep
