#include "engine/passes/fuse.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/graph/verifier.h"
#include "engine/ops/fused.h"
#include "engine/ops/registry.h"
#include "engine/passes/rewriter.h"
#include "engine/passes/store_bf16.h"

namespace lockstep {
namespace {

// Past this, an expression's live values would no longer fit in registers or the first cache.
constexpr size_t kMostRegionNodes = 64;

// Nothing unless the node adds a bias to a product.
Tensors WithBiasJoined(const Rewriter& rewriter, const Node& node) {
  if (!IsOp(&node, "add")) return {};
  const Node* matmul = rewriter.PrivateProducer(node.inputs[0]);
  if (!IsOp(matmul, "matmul") || matmul->section != node.section ||
      !IsOp(rewriter.Producer(node.inputs[1]), "broadcast")) {
    return {};
  }
  Tensors operands = rewriter.InputsOf(*matmul);
  operands.push_back(rewriter[node.inputs[1]]);
  return Apply(FindOp("matmul_add"), operands);
}

// The runtime holds a literal's values itself.
bool NeedsExpanding(const Node& node) {
  return node.op->kernel == nullptr && node.op->composed != nullptr && !IsOp(&node, "literal");
}

// A composed form may use other ops that have no kernel.
Graph Expand(const Graph& graph, bool joins_biases) {
  Rewriter rewriter(graph);
  Graph result = rewriter.Rewrite({.replace = [&](const Node& node) -> Tensors {
    if (NeedsExpanding(node)) return node.op->composed(rewriter.InputsOf(node), node.attributes);
    return joins_biases ? WithBiasJoined(rewriter, node) : Tensors();
  }});
  if (std::ranges::none_of(result.nodes, NeedsExpanding)) return result;
  return Expand(result, joins_biases);
}

// Pointwise nodes of one shape that will run as one kernel, in the place of the last of them.
// They point into one vector, so they sort in the order that they run.
using Region = std::set<const Node*>;

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph), producers_(Producers(graph)), uses_(UseCounts(graph)) {}

  Graph Run(bool fuses_summands) {
    for (const Node& node : graph_.nodes) {
      if (fuses_summands && IsOp(&node, "sum")) ClaimSummand(node);
    }
    for (const Node& node : graph_.nodes) {
      if (!summed_.contains(&node)) Visit(node);
    }
    Graph result = {graph_.values, graph_.inputs, {}, graph_.outputs};
    for (const Node& node : graph_.nodes) {
      if (const auto region = regions_.find(&node); region != regions_.end()) {
        result.nodes.push_back(FusedNode(region->second));
      } else if (const auto summand = summands_.find(&node); summand != summands_.end()) {
        result.nodes.push_back(FusedSum(node, summand->second));
      } else if (!IsFusible(&node)) {
        result.nodes.push_back(node);
      }
    }
    return RemoveDeadNodes(std::move(result));
  }

 private:
  // A constant belongs to no region: each expression that reads it gets its own copy.
  static bool IsFusible(const Node* node) {
    return node != nullptr && node->op->pointwise && !node->inputs.empty();
  }

  void ClaimSummand(const Node& sum) {
    Region summand;
    bool reads_memory = false;
    std::map<ValueId, int> uses_inside;
    std::vector<ValueId> operands = sum.inputs;
    while (!operands.empty()) {
      const ValueId value = operands.back();
      operands.pop_back();
      const Node* producer = producers_[value];
      if (!IsFusible(producer)) {
        reads_memory = reads_memory || !IsOp(producer, "constant");
      } else if (++uses_inside[value] == uses_[value] && summand.size() < kMostRegionNodes) {
        summand.insert(producer);
        operands.insert(operands.end(), producer->inputs.begin(), producer->inputs.end());
      }
    }
    for (const auto& [value, uses] : uses_inside) {
      reads_memory = reads_memory || !summand.contains(producers_[value]);
    }
    if (summand.empty() || !reads_memory) return;
    summed_.insert(summand.begin(), summand.end());
    summands_[&sum] = std::move(summand);
  }

  // A region can grow until something outside reads it, for that must come after it.
  void Visit(const Node& node) {
    if (!IsFusible(&node)) {
      CloseInputsOf(node);
      if (const auto summand = summands_.find(&node); summand != summands_.end()) {
        for (const Node* member : summand->second) CloseInputsOf(*member);
      }
      return;
    }
    Region region = {&node};
    for (ValueId input : node.inputs) {
      const auto open = open_.find(producers_[input]);
      if (open == open_.end() || region.contains(open->first)) continue;
      const Node* last = open->second;
      if (region.size() + regions_.at(last).size() > kMostRegionNodes) {
        Close(last);
      } else {
        region.merge(regions_.extract(last).mapped());
      }
    }
    for (const Node* member : region) open_[member] = &node;
    regions_[&node] = std::move(region);
  }

  void CloseInputsOf(const Node& node) {
    for (ValueId input : node.inputs) {
      if (const auto open = open_.find(producers_[input]); open != open_.end()) Close(open->second);
    }
  }

  void Close(const Node* last) {
    for (const Node* member : regions_.at(last)) open_.erase(member);
  }

  // Its outputs are the values that are used outside the region.
  Node FusedNode(const Region& region) const {
    const Node& last = **region.rbegin();
    Node fused = {.op = &FindOp("fused"), .scope = last.scope, .section = last.section};
    Expr expr;
    std::map<ValueId, int> instructions;
    std::map<ValueId, int> uses_inside;
    const auto append = [&](const Node& node, const std::vector<int>& operands) {
      instructions[node.outputs[0]] = AppendPointwise(expr, graph_.CallOf(node), operands);
    };
    const auto load = [&](ValueId value) {
      if (IsOp(producers_[value], "constant")) return append(*producers_[value], {});
      const auto index = static_cast<int>(fused.inputs.size());
      instructions[value] = expr.Input(index, graph_.type(value).dtype);
      fused.inputs.push_back(value);
    };
    for (const Node* member : region) {
      std::vector<int> operands;
      for (ValueId input : member->inputs) {
        if (!instructions.contains(input)) load(input);
        operands.push_back(instructions.at(input));
        ++uses_inside[input];
      }
      append(*member, operands);
    }
    for (const Node* member : region) {
      const ValueId value = member->outputs[0];
      if (uses_inside[value] == uses_[value]) continue;
      expr.results.push_back(instructions.at(value));
      fused.outputs.push_back(value);
    }
    fused.attributes = {{"expr", ToString(expr)}, {"shape", graph_.type(last.outputs[0]).shape}};
    return fused;
  }

  Node FusedSum(const Node& sum, const Region& summand) const {
    Node fused = FusedNode(summand);
    fused.op = &FindOp("fused_sum");
    fused.attributes.Set("axes", sum.attributes.Ints("axes"));
    fused.outputs = sum.outputs;
    return fused;
  }

  const Graph& graph_;
  std::vector<const Node*> producers_;
  std::vector<int> uses_;
  std::map<const Node*, Region> summands_;   // By their sum.
  Region summed_;                            // The nodes of all summands.
  std::map<const Node*, Region> regions_;    // By their last node.
  std::map<const Node*, const Node*> open_;  // From each node of a growing region to its last.
};

}  // namespace

Graph Fuse(const Graph& graph, bool reproducible) {
  const Graph expanded = StoreBf16(Expand(graph, /*joins_biases=*/!reproducible));
  return Verified(Fuser(expanded).Run(/*fuses_summands=*/!reproducible), "fuse");
}

Graph JoinBiases(const Graph& graph) {
  Rewriter rewriter(graph);
  const auto join = [&](const Node& node) { return WithBiasJoined(rewriter, node); };
  return Verified(rewriter.Rewrite({.replace = join}), "join biases");
}

}  // namespace lockstep
