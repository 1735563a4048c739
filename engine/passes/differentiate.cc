#include "engine/passes/differentiate.h"

#include <algorithm>
#include <map>

#include "engine/autograd/gradients.h"
#include "engine/graph/verifier.h"
#include "engine/ops/ops.h"
#include "engine/passes/ports.h"
#include "engine/passes/rewriter.h"
#include "engine/tensor/context.h"
#include "engine/tensor/tensor_impl.h"

namespace lockstep {

namespace {

// By parameter and stage.
using Leaves = std::map<ValueId, std::map<int, Tensor>>;

// In the order that they were computed.
void OutputGradients(const Tensor& loss, const Leaves& leaves,
                     const std::map<ValueId, std::string>& names, const std::vector<int>& stages,
                     Trace& trace) {
  Tensors all;
  for (const auto& [value, by_stage] : leaves) {
    for (const auto& [stage, leaf] : by_stage) all.push_back(leaf);
  }
  const Tensors gradients = Gradients(loss, all);
  std::multimap<ValueId, std::pair<std::string, Tensor>> by_position;
  auto next = gradients.begin();
  for (const auto& [value, by_stage] : leaves) {
    const bool has_any =
        std::any_of(next, next + std::ssize(by_stage), std::mem_fn(&Tensor::defined));
    for (const auto& [stage, leaf] : by_stage) {
      Tensor gradient = *next++;
      if (!has_any) continue;
      if (!gradient.defined()) {  // Every stage that holds the parameter must update it.
        const auto block = std::ranges::find(stages, stage) - stages.begin();
        const SectionScope section({static_cast<int>(block), /*backward=*/true});
        gradient = Full(leaf.type(), 0);
      }
      const std::string& name = names.at(value);
      by_position.emplace(
          gradient.impl().value,
          std::pair(by_stage.size() > 1 ? port::Gradient(name, stage) : port::Gradient(name),
                    gradient));
    }
  }
  for (const auto& [position, output] : by_position) trace.Output(output.first, output.second);
}

}  // namespace

Graph Differentiate(const Graph& graph, const std::vector<std::string>& parameters,
                    const std::vector<int>& stage_of_block) {
  Rewriter rewriter(graph);
  std::map<ValueId, std::string> names;
  for (const std::string& name : parameters) {
    if (const Port* input = FindPort(graph.inputs, name)) names[input->value] = name;
  }
  Leaves leaves;
  const auto leaf_of = [&](ValueId value, int stage) {
    Tensor& leaf = leaves[value][stage];
    if (!leaf.defined())
      leaf = rewriter.trace().Input(names.at(value), graph.type(value)).RequireGrad();
    return leaf;
  };
  const Tensors outputs = rewriter.Replay({.replace = [&](const Node& node) {
    const int stage = stage_of_block.empty() ? 0 : stage_of_block.at(node.section.block);
    Tensors inputs = rewriter.InputsOf(node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (names.contains(node.inputs[i])) inputs[i] = leaf_of(node.inputs[i], stage);
    }
    return Apply(*node.op, inputs, node.attributes);
  }});
  Tensor loss;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, value] = graph.outputs[i];
    rewriter.trace().Output(name, outputs[i]);
    if (name == port::kLoss) loss = names.contains(value) ? leaf_of(value, 0) : outputs[i];
  }
  const SectionScope last({graph.nodes.empty() ? 0 : graph.nodes.back().section.block, true});
  OutputGradients(loss, leaves, names, stage_of_block, rewriter.trace());
  return Verified(rewriter.trace().Finish(), "differentiate");
}

}  // namespace lockstep
