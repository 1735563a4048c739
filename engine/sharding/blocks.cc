#include "engine/sharding/blocks.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <span>

#include "engine/passes/ports.h"
#include "engine/sharding/recompute.h"

namespace lockstep {
namespace {

std::string_view ModuleOfBlock(std::string_view scope) {
  for (size_t begin = 0; begin < scope.size();) {
    const size_t end = std::min(scope.find('.', begin), scope.size());
    if (scope.substr(begin, end - begin).find_first_not_of("0123456789") == std::string_view::npos)
      return scope.substr(0, end);
    begin = end + 1;
  }
  return scope.substr(0, scope.find('.'));
}

// By value: its name if it is state, else null.
std::vector<const std::string*> StateNames(const Graph& graph) {
  std::vector<const std::string*> names(graph.values.size());
  for (const Port& input : graph.inputs) {
    if (port::IsState(input.name)) names[input.value] = &input.name;
  }
  return names;
}

// By value: whether it depends on one of those inputs.
std::vector<bool> FollowFrom(const std::vector<std::string>& inputs, const Graph& graph) {
  const std::set<std::string_view> names(inputs.begin(), inputs.end());
  std::vector<bool> follows(graph.values.size());
  for (const auto& [name, value] : graph.inputs) follows[value] = names.contains(name);
  for (const Node& node : graph.nodes) {
    const bool any =
        std::ranges::any_of(node.inputs, [&](ValueId input) -> bool { return follows[input]; });
    for (ValueId output : node.outputs) follows[output] = any;
  }
  return follows;
}

bool DoTheSame(const Graph& graph, const std::vector<bool>& has_gradient, std::span<const Node> a,
               std::span<const Node> b) {
  return std::ranges::equal(a, b, [&](const Node& left, const Node& right) {
    return left.op == right.op && graph.TypesOf(left.inputs) == graph.TypesOf(right.inputs) &&
           graph.TypesOf(left.outputs) == graph.TypesOf(right.outputs) &&
           std::ranges::equal(left.inputs, right.inputs, [&](ValueId x, ValueId y) {
             return has_gradient[x] == has_gradient[y];
           });
  });
}

// Fills stages from the last, since the first ones keep the most micro-batches in flight. Returns
// nothing if the blocks do not fit.
std::vector<int> FillStages(const std::vector<double>& costs, int stages, double most) {
  std::vector<int> stage_of_block(costs.size());
  int stage = stages - 1;
  double filled = 0;
  for (auto block = std::ssize(costs); block-- > 0;) {
    if (block + 1 < std::ssize(costs) && (filled + costs[block] > most || block < stage)) {
      if (--stage < 0) return {};
      filled = 0;
    }
    filled += costs[block];
    stage_of_block[block] = stage;
  }
  return stage_of_block;
}

}  // namespace

Graph MarkBlocks(Graph forward) {
  const std::vector<bool> is_state = FormsOfState(forward);
  int block = -1;
  for (auto begin = forward.nodes.begin(); begin != forward.nodes.end();) {
    const std::string_view module = ModuleOfBlock(begin->scope);
    const auto end = std::find_if(begin, forward.nodes.end(), [&](const Node& node) {
      return ModuleOfBlock(node.scope) != module;
    });
    const bool reads_state = std::any_of(begin, end, [&](const Node& node) {
      return !is_state[node.outputs[0]] &&
             std::ranges::any_of(node.inputs,
                                 [&](ValueId input) -> bool { return is_state[input]; });
    });
    if (reads_state) ++block;
    for (; begin != end; ++begin) begin->section = {std::max(block, 0)};
  }
  return RemakeWeightsInEachSection(forward);
}

std::vector<std::string> BlockNames(const Graph& forward) {
  const std::vector<const std::string*> state = StateNames(forward);
  std::vector<std::string> names(forward.nodes.empty() ? 1
                                                       : forward.nodes.back().section.block + 1);
  for (const Node& node : forward.nodes) {
    for (ValueId input : node.inputs) {
      std::string& name = names[node.section.block];
      if (state[input] == nullptr || !name.empty()) continue;
      name = ModuleOfBlock(node.scope);
      if (name.find_first_of("0123456789") == std::string::npos)
        name = state[input]->substr(0, state[input]->rfind('.'));
      if (std::ranges::count(names, name) > 1) name += " (tied)";
    }
  }
  return names;
}

std::map<std::string, std::vector<int>> BlocksReading(const Graph& forward) {
  const std::vector<const std::string*> state = StateNames(forward);
  std::map<std::string, std::vector<int>> readers;
  for (const Node& node : forward.nodes) {
    for (ValueId input : node.inputs) {
      if (state[input] == nullptr) continue;
      std::vector<int>& blocks = readers[*state[input]];
      if (blocks.empty() || blocks.back() != node.section.block)
        blocks.push_back(node.section.block);
    }
  }
  return readers;
}

DistinctBlocks DropRepeatedBlocks(Graph forward, const std::vector<std::string>& trained) {
  const std::vector<bool> has_gradient = FollowFrom(trained, forward);
  std::vector<ValueId> renamed(forward.values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  std::vector<Node> kept;
  std::vector<int> stands_for;
  std::span<const Node> model;
  for (auto begin = forward.nodes.begin(); begin != forward.nodes.end();) {
    const auto end = std::find_if(begin, forward.nodes.end(),
                                  [&](const Node& node) { return node.section != begin->section; });
    const std::span<const Node> block(begin, end);
    begin = end;
    if (DoTheSame(forward, has_gradient, model, block)) {
      for (size_t i = 0; i < block.size(); ++i) {
        for (size_t k = 0; k < block[i].outputs.size(); ++k)
          renamed[block[i].outputs[k]] = model[i].outputs[k];
      }
    } else {
      model = block;
      kept.insert(kept.end(), block.begin(), block.end());
    }
    stands_for.push_back(model.front().section.block);
  }
  for (Node& node : kept) {
    for (ValueId& input : node.inputs) input = renamed[input];
  }
  std::erase_if(forward.outputs, [&](const Port& output) {
    return port::IsState(output.name) && renamed[output.value] != output.value;
  });
  for (Port& output : forward.outputs) output.value = renamed[output.value];
  forward.nodes = std::move(kept);
  return {RemoveDeadNodes(std::move(forward)), std::move(stands_for)};
}

std::vector<int> BalanceStages(const std::vector<double>& block_costs, int stages) {
  double too_little = *std::ranges::max_element(block_costs);
  double enough = 2 * std::reduce(block_costs.begin(), block_costs.end());
  for (int halvings = 0; halvings < 30; ++halvings) {
    const double middle = (too_little + enough) / 2;
    (FillStages(block_costs, stages, middle).empty() ? too_little : enough) = middle;
  }
  return FillStages(block_costs, stages, enough);
}

}  // namespace lockstep
