#include "engine/passes/sums.h"

#include <map>

#include "engine/graph/verifier.h"
#include "engine/ops/ops.h"
#include "engine/ops/placement_ops.h"
#include "engine/ops/registry.h"
#include "engine/passes/ports.h"
#include "engine/passes/rewriter.h"
#include "engine/tensor/context.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

bool IsSum(const Port& output) { return !output.name.starts_with(port::kSlotPrefix); }

Attributes ZerosOf(const TensorType& type) {
  return {{"value", 0.0}, {"dtype", std::string(NameOf(type.dtype))}, {"shape", type.shape}};
}

Value OrderedTotalOf(const std::string& sum, const TensorType& type, int replicas) {
  if (!sum.starts_with(port::kGradientPrefix) || type.shape.size() < 2) return {type};
  Placement rows = Placement::Sharded(0);
  rows.bounds = Bounds(type.shape[0], replicas);
  return {type, rows};
}

// Puts the collectives that bring the terms of each sum to their total in the place of the sum.
Graph ExchangeTerms(Graph graph, int replicas) {
  std::multimap<ValueId, Port*> sums;
  for (Port& output : graph.outputs) {
    if (IsSum(output)) sums.emplace(output.value, &output);
  }
  const Attributes ranks = {{"ranks", replicas}};
  std::map<std::string, Port*> small;  // By name, which every replica's graph agrees on.
  for (const Node& node : std::exchange(graph.nodes, {})) {
    graph.nodes.push_back(node);
    for (ValueId term : node.outputs) {
      for (auto [entry, end] = sums.equal_range(term); entry != end; ++entry) {
        Port& sum = *entry->second;
        const Placement rows = OrderedTotalOf(sum.name, graph.type(term), replicas).placement;
        if (!rows.sharded()) {
          small[sum.name] = &sum;
          continue;
        }
        sum.value =
            graph.AddNode(FindOp("scatter_terms"), {term}, ranks, node.scope, node.section)[0];
        graph.values[sum.value].placement = rows.OnDim(1);
      }
    }
  }
  if (small.empty()) return graph;
  std::vector<ValueId> terms;
  terms.reserve(small.size());
  for (const auto& [name, sum] : small) terms.push_back(sum->value);
  const std::vector<ValueId> stacks =
      graph.AddNode(FindOp("gather_terms"), terms, ranks, "", graph.nodes.back().section);
  for (auto stack = stacks.begin(); const auto& [name, sum] : small) sum->value = *stack++;
  return graph;
}

// `total_of` describes the state that `add` adds a sum's value to.
Graph AddToState(Graph graph, const OpDef& add,
                 const std::function<Value(const std::string& sum, Value added)>& total_of) {
  std::multimap<ValueId, Port*> sums;
  for (Port& output : graph.outputs) {
    if (IsSum(output)) sums.emplace(output.value, &output);
  }
  std::vector<Node> nodes;
  const auto add_to_state = [&](ValueId value) {
    for (auto [entry, end] = sums.equal_range(value); entry != end; ++entry) {
      Port& sum = *entry->second;
      const Value total = total_of(sum.name, graph.values[value]);
      const ValueId state = graph.AddInput(sum.name, total);
      sum.value = graph.AddValue(total);
      nodes.push_back({&add, {}, {state, value}, {sum.value}, "", nodes.back().section});
    }
  };
  // What a collective gives is added a section later, so that it travels meanwhile.
  std::vector<ValueId> started;
  std::vector<ValueId> due;
  const auto end_section = [&] {
    for (ValueId value : std::exchange(due, std::exchange(started, {}))) add_to_state(value);
  };
  for (const Node& node : graph.nodes) {
    if (!nodes.empty() && node.section != nodes.back().section) end_section();
    nodes.push_back(node);
    for (ValueId output : node.outputs) {
      if (node.op->collective) {
        started.push_back(output);
      } else {
        add_to_state(output);
      }
    }
  }
  end_section();
  end_section();
  graph.nodes = std::move(nodes);
  return Verified(std::move(graph), "accumulate");
}

}  // namespace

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
    const Node* last = rewriter.Producer(graph.outputs[i].value);
    const SectionScope section(last != nullptr ? last->section : Section());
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

Graph SumOverRanks(const Graph& sums) {
  Rewriter rewriter(sums);
  const auto mark = [](const std::string&, const Tensor& sum) { return SumOverRanks(sum); };
  return Verified(rewriter.Rewrite({.finish = mark}), "sum over ranks");
}

Graph SumsAsInputs(const std::vector<const Graph*>& graphs) {
  Graph sums;
  for (const Graph* graph : graphs) {
    for (const Port& output : graph->outputs) {
      if (IsSum(output)) sums.AddInput(output.name, graph->values[output.value]);
    }
  }
  return sums;
}

Graph Accumulate(Graph graph) {
  return AddToState(std::move(graph), FindOp("add"),
                    [](const std::string&, Value added) { return added; });
}

Graph AccumulateInOrder(Graph graph, int replicas) {
  return AddToState(ExchangeTerms(std::move(graph), replicas), FindOp("add_in_order"),
                    [&](const std::string& sum, Value stack) {
                      stack.type.shape.erase(stack.type.shape.begin());
                      return OrderedTotalOf(sum, stack.type, replicas);
                    });
}

Graph PlaceAsOrderedTotals(Graph sums, int replicas) {
  for (const auto& [name, value] : sums.inputs)
    sums.values[value] = OrderedTotalOf(name, sums.type(value), replicas);
  return sums;
}

Graph WithoutSamples(Graph graph) {
  std::erase_if(graph.outputs, std::not_fn(IsSum));
  for (Node& node : graph.nodes) {
    if (!IsOp(&node, "sum_over_ranks")) continue;
    node.op = &FindOp("constant");
    node.attributes = ZerosOf(graph.type(node.outputs[0]));
    node.inputs.clear();
  }
  const auto serves_replicas = [](const Node& node) { return GroupOf(node) == kDataGroup; };
  return Verified(RemoveDeadNodes(std::move(graph), serves_replicas), "without samples");
}

Graph ZeroInputs(const Graph& graph) {
  Graph zeros;
  for (const auto& [name, value] : graph.inputs) {
    zeros.outputs.push_back({name, zeros.AddValue(graph.values[value])});
    zeros.nodes.push_back(
        {&FindOp("constant"), ZerosOf(graph.type(value)), {}, {zeros.outputs.back().value}});
  }
  return Verified(std::move(zeros), "zero inputs");
}

Graph Chain(Graph first, const Graph& second) {
  std::map<std::string, ValueId> known;
  for (const auto* ports : {&first.inputs, &first.outputs}) {
    for (const auto& [name, value] : *ports) known[name] = value;
  }
  std::vector<ValueId> renamed(second.values.size());
  for (const auto& [name, value] : second.inputs) {
    const auto taken = known.extract(name);
    renamed[value] = taken ? taken.mapped() : first.AddInput(name, second.values[value]);
  }
  std::erase_if(first.outputs, [&](const Port& output) { return !known.contains(output.name); });
  for (Node node : second.nodes) {
    for (ValueId& input : node.inputs) input = renamed[input];
    for (ValueId& output : node.outputs) {
      renamed[output] = first.AddValue(second.values[output]);
      output = renamed[output];
    }
    first.nodes.push_back(std::move(node));
  }
  for (const auto& [name, value] : second.outputs) first.outputs.push_back({name, renamed[value]});
  return Verified(std::move(first), "chain");
}

}  // namespace lockstep
