#include "engine/passes/partition.h"

#include <algorithm>
#include <map>

#include "engine/graph/verifier.h"
#include "engine/ops/registry.h"
#include "engine/tensor/context.h"
#include "engine/tensor/trace.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

using Values = std::vector<ValueId>;

// One label of a sharding rule, split as some operand is.
struct SplitLabel {
  int label;
  Placement placement;

  // `otherwise` is for an operand that lacks the label.
  Placement For(const std::vector<int>& labels, const Placement& otherwise) const {
    const auto found = std::find(labels.begin(), labels.end(), label);
    if (found == labels.end()) return otherwise;
    return placement.OnDim(static_cast<int>(found - labels.begin()));
  }
};

// A node's composed form, whose inputs are named by their position.
Graph TraceComposed(const Node& node, const Types& input_types) {
  const NameScope scope(node.scope);
  Trace trace;
  Tensors inputs;
  for (const TensorType& type : input_types) {
    inputs.push_back(trace.Input(std::to_string(inputs.size()), type));
  }
  for (const Tensor& output : node.op->composed(inputs, node.attributes)) trace.Output("", output);
  return trace.Finish();
}

class Partitioner {
 public:
  explicit Partitioner(int ranks) : ranks_(ranks) {}

  Graph Run(const Graph& graph) {
    Values placed(graph.values.size());
    for (const auto& [name, id] : graph.inputs) {
      placed[id] = result_.AddInput(name, {graph.type(id), Resolve(graph.values[id])});
    }
    const Values outputs = PlaceNodes(graph, placed);
    for (size_t i = 0; i < outputs.size(); ++i) {
      result_.outputs.push_back({graph.outputs[i].name, Convert(outputs[i], {})});
    }
    return RemoveDeadNodes(std::move(result_));
  }

 private:
  Placement Resolve(const Value& input) const {
    Placement placement = ranks_ == 1 ? Placement() : input.placement;
    if (!placement.sharded()) return placement;
    if (placement.bounds.empty()) {
      placement.bounds = EvenBounds(input.type.shape[placement.dim] / placement.outer, ranks_);
    }
    if (std::ssize(placement.bounds) != ranks_ + 1)
      throw BadInput("an input is split for another mesh");
    return placement;
  }

  Placement PlacementOf(ValueId value) const { return result_.values[value].placement; }

  bool Any(const Values& values, Placement::Kind kind) const {
    return std::any_of(values.begin(), values.end(),
                       [&](ValueId value) { return PlacementOf(value).kind == kind; });
  }

  // `placed` maps the graph's inputs to values of the result. Returns its outputs' values.
  Values PlaceNodes(const Graph& graph, Values placed) {
    for (Node node : graph.nodes) {
      for (ValueId& input : node.inputs) input = placed[input];
      const Values results = Place(node);
      for (size_t i = 0; i < results.size(); ++i) placed[node.outputs[i]] = results[i];
    }
    Values outputs;
    for (const Port& output : graph.outputs) outputs.push_back(placed[output.value]);
    return outputs;
  }

  // The node's inputs are values of the result, here and below.
  Values Place(Node node) {
    if (IsOp(&node, "replicate")) return {Convert(node.inputs[0], {})};
    if (IsOp(&node, "sum_over_ranks")) {
      return Emit(node, ranks_ == 1 ? Placement() : Placement::Partial(), {});
    }
    // A sum that has been finished once need not be finished again downstream.
    for (ValueId& input : node.inputs) {
      if (PlacementOf(input).partial()) input = FindVersion(input, {}).value_or(input);
    }
    if (Any(node.inputs, Placement::Kind::kSharded)) return PlaceSharded(node);
    if (node.op->linear && Any(node.inputs, Placement::Kind::kPartial)) {
      return Emit(node, Placement::Partial(), Placement::Partial());
    }
    return Emit(node, {}, {});
  }

  Values PlaceSharded(const Node& node) {
    const OpCall call = MakeCall(*node.op, node.attributes, result_.TypesOf(node.inputs));
    if (IsOp(&node, "reshape")) {
      const Placement from = PlacementOf(node.inputs[0]);
      const std::optional<Placement> to =
          from.Reshaped(call.inputs[0].shape, call.outputs[0].shape);
      return to ? Emit(node, *to, from) : Emit(node, {}, {});
    }
    if (node.op->sharding == nullptr) return Emit(node, {}, {});

    const ShardingRule rule = node.op->sharding(call);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Placement placement = PlacementOf(node.inputs[i]);
      if (!placement.sharded()) continue;
      const int label = rule.inputs[i][placement.dim];
      if (label != ShardingRule::kWhole) return EmitSplit(node, rule, {label, placement});
    }
    // Simpler ops can work on the shards and exchange only statistics.
    return node.op->composed != nullptr ? PlaceComposed(node) : Emit(node, {}, {});
  }

  Values PlaceComposed(const Node& node) {
    const Graph composed = TraceComposed(node, result_.TypesOf(node.inputs));
    Values placed(composed.values.size());
    for (const auto& [position, id] : composed.inputs)
      placed[id] = node.inputs[std::stoi(position)];
    return PlaceNodes(composed, placed);
  }

  Values Emit(Node node, const Placement& outputs, const Placement& inputs) {
    for (ValueId& input : node.inputs) input = Convert(input, inputs);
    Values results = Append(node);
    for (ValueId result : results) result_.values[result].placement = outputs;
    return results;
  }

  Values EmitSplit(Node node, const ShardingRule& rule, const SplitLabel& split) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      node.inputs[i] = Convert(node.inputs[i], split.For(rule.inputs[i], {}));
    }
    Values results = Append(node);
    for (size_t i = 0; i < results.size(); ++i) {
      result_.values[results[i]].placement = split.For(rule.outputs[i], Placement::Partial());
    }
    return results;
  }

  Values Append(const Node& node) {
    Values results = result_.AddNode(*node.op, node.inputs, node.attributes, node.scope);
    for (ValueId result : results) producers_[result] = result_.nodes.size() - 1;
    return results;
  }

  std::optional<ValueId> FindVersion(ValueId value, const Placement& placement) {
    if (PlacementOf(value) == placement) return value;
    for (ValueId version : versions_[value]) {
      if (PlacementOf(version) == placement) return version;
    }
    return std::nullopt;
  }

  // The same global value, placed another way.
  ValueId Convert(ValueId value, const Placement& to) {
    if (const std::optional<ValueId> known = FindVersion(value, to)) return *known;
    const ValueId version = MakeVersion(value, to);
    versions_[value].push_back(version);
    return version;
  }

  // Placements form a cycle: sharded, partial, replicated. Only the step to replicated travels.
  ValueId MakeVersion(ValueId value, const Placement& to) {
    const Placement from = PlacementOf(value);
    if (from.sharded() && !to.partial()) return Convert(Convert(value, Placement::Partial()), to);
    if (from.partial() && to.sharded()) return Convert(Convert(value, {}), to);

    const auto producer = producers_.find(value);
    const Node maker = producer == producers_.end() ? Node() : result_.nodes[producer->second];
    if (to.sharded() && to.outer == 1 && maker.op != nullptr &&
        (maker.op->generator || maker.op->pointwise)) {
      // Making the shard is cheaper than making the whole and cutting it.
      const ShardingRule rule = maker.op->sharding(result_.CallOf(maker));
      return EmitSplit(maker, rule, {rule.outputs[0][to.dim], to})[0];
    }
    const OpDef& op = FindOp(from.partial() ? "all_reduce" : "reshard");
    return Emit({&op, {}, {value}, {}, maker.scope}, to, from)[0];
  }

  int ranks_;
  Graph result_;
  std::map<ValueId, size_t> producers_;  // Positions in result_.nodes.
  std::map<ValueId, Values> versions_;
};

}  // namespace

Graph Partition(const Graph& graph, int ranks) {
  return Verified(Partitioner(ranks).Run(graph), "partition");
}

}  // namespace lockstep
