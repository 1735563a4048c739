#include "engine/sharding/gather_weights.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "engine/graph/verifier.h"
#include "engine/ops/ops.h"
#include "engine/ops/placement_ops.h"
#include "engine/ops/registry.h"
#include "engine/passes/ports.h"
#include "engine/passes/rewriter.h"
#include "engine/sharding/recompute.h"

namespace lockstep {

Graph GatherWeights(const Graph& graph, const std::set<std::string>& weights, GatherSpan span) {
  Graph marked = span == GatherSpan::kSection ? RemakeWeightsInEachSection(graph) : graph;
  std::map<ValueId, std::string> names;
  for (const auto& [name, value] : marked.inputs) {
    if (!weights.contains(name)) continue;
    names[value] = name;
    marked.values[value].placement = Placement::Sharded(0);
  }
  const int last = LastBlock(marked);
  Rewriter rewriter(marked);
  std::map<std::tuple<Section, ValueId, DType>, Tensor> gathered;
  const auto whole = [&](ValueId weight, DType dtype, Section section) {
    if (span == GatherSpan::kStep) {
      return rewriter.trace().Input(
          absl::StrCat(port::kWholePrefix, NameOf(dtype), "/", names.at(weight)),
          {dtype, marked.type(weight).shape});
    }
    Tensor& copy = gathered[{
        span == GatherSpan::kSection ? MergedSection(section, last) : Section(), weight, dtype}];
    if (!copy.defined()) copy = Replicate(Cast(rewriter[weight], dtype));
    return copy;
  };
  const auto read_whole = [&](const Node& node) -> Tensors {
    Tensors inputs = rewriter.InputsOf(node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!names.contains(node.inputs[i])) continue;
      if (IsOp(&node, "cast") && marked.type(node.outputs[0]).dtype == DType::kBf16)
        return {whole(node.inputs[i], DType::kBf16, node.section)};
      inputs[i] = whole(node.inputs[i], inputs[i].dtype(), node.section);
    }
    return Apply(*node.op, inputs, node.attributes);
  };
  return Verified(rewriter.Rewrite({.replace = read_whole}), "gather weights");
}

Graph GatherForStep(const std::vector<const Graph*>& readers) {
  Trace trace;
  std::set<std::string_view> filled;
  for (const Graph* reader : readers) {
    for (const auto& [name, value] : reader->inputs) {
      if (!name.starts_with(port::kWholePrefix) || !filled.insert(name).second) continue;
      const TensorType& type = reader->type(value);
      const Tensor shard = trace.Input(name.substr(name.find('/', port::kWholePrefix.size()) + 1),
                                       {DType::kF32, type.shape}, Placement::Sharded(0));
      trace.Output(name, Replicate(Cast(shard, type.dtype)));
    }
  }
  return Verified(trace.Finish(), "gather for a step");
}

Graph PrefetchWeights(Graph graph) {
  std::vector<bool> is_shard(graph.values.size());
  for (const auto& [name, value] : graph.inputs)
    is_shard[value] = port::IsState(name) && graph.values[value].placement.sharded();
  struct Stretch {
    Section section;
    std::vector<Node> fetches;
    std::vector<Node> others;
  };
  std::vector<Stretch> stretches;
  for (Node& node : graph.nodes) {
    if (stretches.empty() || stretches.back().section != node.section)
      stretches.push_back({node.section});
    const bool rounds = IsOp(&node, "cast") && is_shard[node.inputs[0]];
    if (rounds) is_shard[node.outputs[0]] = true;
    if (!rounds && !(IsOp(&node, "all_gather") && is_shard[node.inputs[0]])) {
      stretches.back().others.push_back(std::move(node));
      continue;
    }
    Stretch& ahead = stretches[std::max<size_t>(stretches.size(), 2) - 2];
    node.section = ahead.section;
    ahead.fetches.push_back(std::move(node));
  }
  graph.nodes.clear();
  for (Stretch& stretch : stretches) {
    std::ranges::move(stretch.fetches, std::back_inserter(graph.nodes));
    std::ranges::move(stretch.others, std::back_inserter(graph.nodes));
  }
  return Verified(std::move(graph), "prefetch weights");
}

}  // namespace lockstep
