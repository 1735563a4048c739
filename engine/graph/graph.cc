#include "engine/graph/graph.h"

#include <algorithm>

namespace lockstep {

ValueId Graph::AddValue(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size()) - 1;
}

ValueId Graph::AddInput(std::string name, Value value) {
  CheckShape(value.type.shape);
  const ValueId id = AddValue(std::move(value));
  inputs.push_back({std::move(name), id});
  return id;
}

std::vector<ValueId> Graph::AddNode(const OpDef& op, std::vector<ValueId> operands,
                                    Attributes attributes, std::string scope, Section section) {
  std::vector<ValueId> results;
  for (const TensorType& result : MakeCall(op, attributes, TypesOf(operands)).outputs) {
    results.push_back(AddValue({result}));
  }
  nodes.push_back(
      {&op, std::move(attributes), std::move(operands), results, std::move(scope), section});
  return results;
}

Types Graph::TypesOf(const std::vector<ValueId>& ids) const {
  Types types;
  for (ValueId id : ids) types.push_back(type(id));
  return types;
}

OpCall Graph::CallOf(const Node& node) const {
  return {*node.op, node.attributes, TypesOf(node.inputs), TypesOf(node.outputs)};
}

const Port* FindPort(const std::vector<Port>& ports, std::string_view name) {
  for (const Port& port : ports) {
    if (port.name == name) return &port;
  }
  return nullptr;
}

std::vector<const Node*> Producers(const Graph& graph) {
  std::vector<const Node*> producers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (ValueId output : node.outputs) producers[output] = &node;
  }
  return producers;
}

std::vector<int> UseCounts(const Graph& graph) {
  std::vector<int> counts(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (ValueId input : node.inputs) ++counts[input];
  }
  for (const Port& output : graph.outputs) ++counts[output.value];
  return counts;
}

Graph RemoveDeadNodes(Graph graph, const std::function<bool(const Node&)>& stays) {
  std::vector<bool> needed(graph.values.size());
  for (const Port& output : graph.outputs) needed[output.value] = true;
  const auto is_live = [&](const Node& node) {
    return (node.op->collective && (!stays || stays(node))) ||
           std::any_of(node.outputs.begin(), node.outputs.end(),
                       [&](ValueId output) { return needed[output]; });
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!is_live(*node)) continue;
    for (ValueId input : node->inputs) needed[input] = true;
  }

  Graph result;
  std::vector<ValueId> renamed(graph.values.size());
  const auto define = [&](ValueId id) {
    result.values.push_back(std::move(graph.values[id]));
    return renamed[id] = static_cast<ValueId>(result.values.size()) - 1;
  };
  for (const Port& input : graph.inputs) {
    if (needed[input.value]) result.inputs.push_back({input.name, define(input.value)});
  }
  for (Node& node : graph.nodes) {
    if (!is_live(node)) continue;
    for (ValueId& input : node.inputs) input = renamed[input];
    for (ValueId& output : node.outputs) output = define(output);
    result.nodes.push_back(std::move(node));
  }
  for (const Port& output : graph.outputs) {
    result.outputs.push_back({output.name, renamed[output.value]});
  }
  return result;
}

}  // namespace lockstep
