#include "engine/sharding/recompute.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <set>

#include "engine/graph/verifier.h"
#include "engine/ops/registry.h"
#include "engine/passes/ports.h"

namespace lockstep {
namespace {

struct RemakeRule {
  std::function<Section(Section)> part_of;  // Nodes of one part share what they remake.
  // Asked only of a value from another part.
  std::function<bool(ValueId value, const Node& maker, const Node& user)> remakes;
};

class Remaker {
 public:
  Remaker(const Graph& graph, RemakeRule rule)
      : graph_(graph),
        rule_(std::move(rule)),
        makers_(Producers(graph)),
        result_{graph.values, graph.inputs, {}, graph.outputs} {}

  Graph Run() {
    for (const Node& node : graph_.nodes) Append(node, node);
    return Verified(RemoveDeadNodes(std::move(result_)), "recompute");
  }

 private:
  void Append(Node node, const Node& user) {
    for (ValueId& input : node.inputs) input = Fetch(input, user);
    node.section = user.section;
    result_.nodes.push_back(std::move(node));
  }

  ValueId Fetch(ValueId value, const Node& user) {
    const Node* maker = makers_[value];
    const Section part = rule_.part_of(user.section);
    if (maker == nullptr || rule_.part_of(maker->section) == part ||
        !rule_.remakes(value, *maker, user)) {
      return value;
    }
    if (!copies_.contains({part, value})) {
      Node copy = *maker;
      for (ValueId& output : copy.outputs) {
        const ValueId original = std::exchange(output, result_.AddValue(graph_.values[output]));
        copies_[{part, original}] = output;
      }
      Append(std::move(copy), user);
    }
    return copies_.at({part, value});
  }

  const Graph& graph_;
  RemakeRule rule_;
  std::vector<const Node*> makers_;
  Graph result_;
  std::map<std::pair<Section, ValueId>, ValueId> copies_;
};

}  // namespace

std::vector<bool> FormsOfState(const Graph& graph) {
  std::vector<bool> forms(graph.values.size());
  for (const auto& [name, value] : graph.inputs) forms[value] = port::IsState(name);
  for (const Node& node : graph.nodes) {
    if (node.op->view == nullptr && !IsOp(&node, "cast")) continue;
    for (ValueId output : node.outputs) forms[output] = forms[node.inputs[0]];
  }
  return forms;
}

int LastBlock(const Graph& graph) {
  int last = 0;
  for (const Node& node : graph.nodes) last = std::max(last, node.section.block);
  return last;
}

Section MergedSection(Section section, int last_block) {
  return section.block == last_block ? Section{last_block} : section;
}

Graph RecomputeBlocks(const Graph& graph) {
  // What a later block reads is kept for that block's sake.
  std::vector<int> last_reader(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (ValueId input : node.inputs)
      last_reader[input] = std::max(last_reader[input], node.section.block);
  }
  const int last = LastBlock(graph);
  return Remaker(graph, {[&](Section section) { return MergedSection(section, last); },
                         [&](ValueId value, const Node& maker, const Node& user) {
                           return user.section.backward &&
                                  maker.section == Section{user.section.block} &&
                                  last_reader[value] == user.section.block;
                         }})
      .Run();
}

Graph RemakePointwiseValues(const Graph& graph) {
  // By value: the blocks whose backward passes read it, or a view of it.
  std::vector<std::set<int>> keepers(graph.values.size());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (node.section.backward) {
      for (ValueId input : node.inputs) keepers[input].insert(node.section.block);
    } else if (node.op->view != nullptr) {
      for (ValueId output : node.outputs)
        keepers[node.inputs[0]].insert(keepers[output].begin(), keepers[output].end());
    }
  }
  const std::vector<bool> is_weight = FormsOfState(graph);
  std::vector<int> remade_by(graph.values.size(), -1);
  for (const Node& node : graph.nodes) {
    const int block = node.section.block;
    const bool has_inputs = std::ranges::all_of(node.inputs, [&](ValueId input) {
      return is_weight[input] || remade_by[input] == block || keepers[input].contains(block);
    });
    if (node.section.backward || !has_inputs || !(node.op->pointwise || node.op->view != nullptr))
      continue;
    for (ValueId output : node.outputs) {
      const bool is_kept_for_another = keepers[output].size() > keepers[output].count(block);
      if (!is_weight[output] && !is_kept_for_another) remade_by[output] = block;
    }
  }
  const int last = LastBlock(graph);
  return Remaker(graph, {[&](Section section) { return MergedSection(section, last); },
                         [&](ValueId value, const Node&, const Node& user) {
                           return user.section == Section{remade_by[value], true};
                         }})
      .Run();
}

Graph RemakeWeightsInEachSection(const Graph& graph) {
  const std::vector<bool> is_weight = FormsOfState(graph);
  const int last = LastBlock(graph);
  return Remaker(graph, {[&](Section section) { return MergedSection(section, last); },
                         [&](ValueId value, const Node&, const Node&) -> bool {
                           return is_weight[value];
                         }})
      .Run();
}

Graph RemakeCheapValuesInEachStage(const Graph& graph, const Parallelism& mesh) {
  std::vector<bool> is_cheap = FormsOfState(graph);
  std::vector<bool> is_constant(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool constant =
        !node.op->collective &&
        std::ranges::all_of(node.inputs, [&](ValueId input) -> bool { return is_constant[input]; });
    const bool widens = IsOp(&node, "cast") && graph.type(node.inputs[0]).dtype == DType::kBf16;
    for (ValueId output : node.outputs) {
      is_constant[output] = constant;
      is_cheap[output] = is_cheap[output] || constant || widens || node.op->view != nullptr;
    }
  }
  const auto pass_of = [&](Section section) {
    return MergedSection({mesh.StageOf(section.block), section.backward}, mesh.pipeline - 1);
  };
  return Remaker(graph,
                 {pass_of,
                  [&](ValueId value, const Node&, const Node&) -> bool { return is_cheap[value]; }})
      .Run();
}

}  // namespace lockstep
