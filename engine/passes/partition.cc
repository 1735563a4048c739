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
using Placements = std::vector<Placement>;

struct OperandPlacements {
  Placements inputs;
  Placements outputs;
};

// Where each operand lies if `label` is split as `split` is; nothing if the op cannot run so.
std::optional<OperandPlacements> SplitLabel(const OpCall& call, const ShardingRule& rule, int label,
                                            const Placement& split) {
  bool fits = label != ShardingRule::kWhole && !ShardingRule::NeedsComposing(label) &&
              (split.outer == 1 || !call.op.needs_origin);
  const int64_t period = split.bounds.extent();
  const auto place = [&](const std::vector<std::vector<int>>& labels, const Types& types,
                         const Placement& lacking) {
    Placements placements(types.size(), lacking);
    for (size_t i = 0; i < types.size() && fits; ++i) {
      const auto dim = std::ranges::find(labels[i], label) - labels[i].begin();
      if (dim == std::ssize(labels[i])) continue;
      placements[i] = split.OnDim(static_cast<int>(dim));
      const int64_t size = types[i].shape[dim];
      if (size == split.outer * period) continue;
      fits = size > 0 && period > 0 && size % period == 0;
      if (fits) placements[i].outer = size / period;
    }
    return placements;
  };
  OperandPlacements result = {place(rule.inputs, call.inputs, {}),
                              place(rule.outputs, call.outputs, Placement::Partial())};
  return fits ? std::optional(std::move(result)) : std::nullopt;
}

// A node's composed form, whose inputs are named by their position.
Graph TraceComposed(const Node& node, const Types& input_types) {
  const NameScope scope(node.scope);
  const SectionScope section(node.section);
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
  Partitioner(int ranks, const PartitionOptions& options) : ranks_(ranks), options_(options) {}

  Graph Run(const Graph& graph) {
    std::multimap<ValueId, Port*> ports;
    result_.outputs = graph.outputs;
    for (Port& output : result_.outputs) ports.emplace(output.value, &output);
    Values placed(graph.values.size());
    const auto computed = [&](ValueId value) {
      for (auto [port, end] = ports.equal_range(value); port != end; ++port)
        port->second->value = PlaceOutput(port->second->name, placed[value]);
    };
    for (const auto& [name, id] : graph.inputs) {
      const Value& input = graph.values[id];
      placed[id] = result_.AddInput(name, {input.type, Resolve(input.placement, input.type)});
      computed(id);
    }
    for (const Node& node : graph.nodes) {
      PlaceNode(node, placed);
      for (ValueId output : node.outputs) computed(output);
    }
    for (Port& output : result_.outputs) {
      if (!options_.place_output) output.value = Convert(output.value, {});
    }
    // All the ranks of this group see this one graph, so they drop the same collectives.
    return RemoveDeadNodes(std::move(result_),
                           [&](const Node& node) { return GroupOf(node) != options_.group; });
  }

 private:
  Placement Resolve(Placement placement, const TensorType& type) const {
    if (ranks_ == 1) return {};
    if (!placement.sharded()) return placement;
    if (placement.bounds.parts() == 0)
      placement.bounds = Bounds(type.shape.at(placement.dim) / placement.outer, ranks_);
    if (placement.bounds.parts() != ranks_) throw BadInput("an input is split for another mesh");
    return placement;
  }

  ValueId PlaceOutput(const std::string& name, ValueId value) {
    const auto wanted = options_.place_output ? options_.place_output(name) : std::nullopt;
    return wanted ? Convert(value, Resolve(*wanted, result_.type(value))) : value;
  }

  const Placement& PlacementOf(ValueId value) const { return result_.values[value].placement; }

  bool Any(const Values& values, Placement::Kind kind) const {
    return std::ranges::any_of(values,
                               [&](ValueId value) { return PlacementOf(value).kind == kind; });
  }

  // `placed` maps the values of the node's graph to those of the result.
  void PlaceNode(Node node, Values& placed) {
    section_ = node.section;
    for (ValueId& input : node.inputs) input = placed[input];
    const Values results = Place(node);
    for (size_t i = 0; i < results.size(); ++i) placed[node.outputs[i]] = results[i];
  }

  // The node's inputs are values of the result, here and below.
  Values Place(Node node) {
    if (IsOp(&node, "replicate")) {
      // A shard is gathered anew, so that the last copy need not be kept until now.
      const ValueId input = node.inputs[0];
      return {PlacementOf(input).sharded() ? MakeVersion(input, {}) : Convert(input, {})};
    }
    if (IsOp(&node, "shard_rows"))
      return {
          Convert(node.inputs[0], Resolve(Placement::Sharded(0), result_.type(node.inputs[0])))};
    if (IsOp(&node, "sum_over_ranks"))
      return Emit(node, ranks_ == 1 ? Placement() : Placement::Partial(), {});
    if (IsOp(&node, "gather_terms")) return Emit(node, {}, Placement::Partial());
    // A sum that has been finished once need not be finished again downstream.
    for (ValueId& input : node.inputs) {
      if (PlacementOf(input).partial()) input = FindVersion(input, {}).value_or(input);
    }
    if (Any(node.inputs, Placement::Kind::kSharded)) return PlaceSharded(node);
    if (PassesSums(node)) return Emit(node, Placement::Partial(), Placement::Partial());
    return Emit(node, {}, {});
  }

  bool Rounds(const Node& node) const {
    return IsOp(&node, "cast") && IsFloat(result_.type(node.inputs[0]).dtype) &&
           (node.attributes.Text("dtype") == NameOf(DType::kBf16) || Widens(node));
  }

  bool Widens(const Node& node) const {
    return IsOp(&node, "cast") && result_.type(node.inputs[0]).dtype == DType::kBf16 &&
           node.attributes.Text("dtype") == NameOf(DType::kF32);
  }

  // A sum that meets a whole tensor is finished there, or it would spread along a residual stream.
  bool PassesSums(const Node& node) const {
    return Any(node.inputs, Placement::Kind::kPartial) && (node.op->linear || Rounds(node)) &&
           std::ranges::all_of(node.inputs, [&](ValueId input) {
             return PlacementOf(input).partial() || result_.type(input).shape.empty() ||
                    IsOp(MakerOf(input), "constant");
           });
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
    bool composes = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Placement& placement = PlacementOf(node.inputs[i]);
      if (!placement.sharded()) continue;
      const int label = rule.inputs[i][placement.dim];
      if (const auto split = SplitLabel(call, rule, label, placement)) return Emit(node, *split);
      composes = composes || ShardingRule::NeedsComposing(label);
    }
    if (IsOp(&node, "max")) return PlaceMaximum(node);
    // Simpler ops can work on the shards and exchange only statistics.
    return composes ? PlaceComposed(node) : Emit(node, {}, {});
  }

  // The maximum of the shards' maxima.
  Values PlaceMaximum(Node node) {
    Node of_shards = node;
    of_shards.attributes.Set("pieces", ranks_);
    Placement one_each = Placement::Sharded(static_cast<int>(node.attributes.Ints("axes")[0]));
    one_each.bounds = Bounds(ranks_, ranks_);
    node.inputs = Emit(of_shards, one_each, PlacementOf(node.inputs[0]));
    return Emit(node, {}, {});
  }

  Values PlaceComposed(const Node& node) {
    const Graph composed = TraceComposed(node, result_.TypesOf(node.inputs));
    Values placed(composed.values.size());
    for (const auto& [position, id] : composed.inputs)
      placed[id] = node.inputs[std::stoi(position)];
    for (const Node& part : composed.nodes) PlaceNode(part, placed);
    Values outputs;
    for (const Port& output : composed.outputs) outputs.push_back(placed[output.value]);
    return outputs;
  }

  Values Emit(const Node& node, const Placement& outputs, const Placement& inputs) {
    return Emit(node, {Placements(node.inputs.size(), inputs),
                       Placements(std::max<size_t>(node.outputs.size(), 1), outputs)});
  }

  Values Emit(Node node, const OperandPlacements& placements) {
    for (size_t i = 0; i < node.inputs.size(); ++i)
      node.inputs[i] = Convert(node.inputs[i], placements.inputs[i]);
    Values results = result_.AddNode(*node.op, std::move(node.inputs), std::move(node.attributes),
                                     std::move(node.scope), section_);
    makers_.resize(result_.values.size(), -1);
    for (size_t i = 0; i < results.size(); ++i) {
      result_.values[results[i]].placement = placements.outputs[i];
      makers_[results[i]] = std::ssize(result_.nodes) - 1;
    }
    return results;
  }

  // Null for an input. The next Emit invalidates it.
  const Node* MakerOf(ValueId value) const {
    return value < std::ssize(makers_) && makers_[value] >= 0 ? &result_.nodes[makers_[value]]
                                                              : nullptr;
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

  // Whether it is a bf16 value that has only been widened and rearranged since.
  bool IsWidened(ValueId value) const {
    const Node* maker = MakerOf(value);
    if (IsOp(maker, "reshape") || IsOp(maker, "permute")) return IsWidened(maker->inputs[0]);
    return maker != nullptr && Widens(*maker);
  }

  ValueId MakeVersion(ValueId value, const Placement& to) {
    const Placement from = PlacementOf(value);
    if (from.sharded() && to.sharded()) return Convert(Convert(value, {}), to);
    const Node maker = MakerOf(value) != nullptr ? *MakerOf(value) : Node();
    if (from.partial() && to.replicated() && IsWidened(value)) return Emit(maker, {}, {})[0];
    if (from.replicated() && to.sharded() && maker.op != nullptr &&
        (maker.op->generator || maker.op->pointwise)) {
      // Making the shard is cheaper than making the whole and cutting it.
      const OpCall call = result_.CallOf(maker);
      const ShardingRule rule = maker.op->sharding(call);
      if (const auto split = SplitLabel(call, rule, rule.outputs[0][to.dim], to))
        return Emit(maker, *split)[0];
    }
    if (from.replicated() || to.partial())
      return Emit({&FindOp("reshard"), {}, {value}, {}, maker.scope}, to, from)[0];
    const char* name = from.sharded() ? "all_gather" : "all_reduce";
    if (to.sharded()) name = "reduce_scatter";
    return Emit({&FindOp(name), {{"group", options_.group}}, {value}, {}, maker.scope}, to,
                from)[0];
  }

  int ranks_;
  const PartitionOptions& options_;
  Graph result_;
  Section section_;              // Of the node that is being placed.
  std::vector<int64_t> makers_;  // By value: positions in result_.nodes.
  std::map<ValueId, Values> versions_;
};

}  // namespace

Graph Partition(const Graph& graph, int ranks, const PartitionOptions& options) {
  return Verified(Partitioner(ranks, options).Run(graph), "partition");
}

}  // namespace lockstep
