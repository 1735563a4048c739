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
  std::multimap<ValueId, Port*> sums;
  for (Port& output : graph.outputs) {
    if (IsSum(output)) sums.emplace(output.value, &output);
  }
  std::vector<Node> nodes;
  const auto add_to_state = [&](ValueId value) {
    for (auto [entry, end] = sums.equal_range(value); entry != end; ++entry) {
      Port& sum = *entry->second;
      const ValueId state = graph.AddInput(sum.name, graph.values[value]);
      sum.value = graph.AddValue(graph.values[value]);
      nodes.push_back({&FindOp("add"), {}, {state, value}, {sum.value}, "", nodes.back().section});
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
