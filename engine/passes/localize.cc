#include "engine/passes/localize.h"

#include <algorithm>

#include "engine/graph/verifier.h"
#include "engine/ops/ops.h"
#include "engine/ops/registry.h"
#include "engine/passes/rewriter.h"

namespace lockstep {
namespace {

// Gives the split factor an axis of its own, after placement.dim.
Tensor ExposeFactor(const Tensor& x, const Placement& placement) {
  Shape shape = x.shape();
  shape[placement.dim] /= placement.outer;
  shape.insert(shape.begin() + placement.dim, placement.outer);
  return Reshape(x, shape);
}

Tensor CutShard(const Tensor& whole, const Placement& placement, int rank) {
  return Slice(ExposeFactor(whole, placement), placement.dim + 1, placement.bounds[rank],
               placement.bounds[rank + 1]);
}

// With zeros for the other ranks' parts, the shards add up to the whole.
Tensor PadShard(const Tensor& shard, const Placement& placement, int rank) {
  const Tensor exposed = ExposeFactor(shard, placement);
  const int axis = placement.dim + 1;
  const auto zeros = [&](int64_t size) {
    TensorType type = exposed.type();
    type.shape[axis] = size;
    return Full(type, 0);
  };
  const Bounds& bounds = placement.bounds;
  return Concat({zeros(bounds[rank]), exposed, zeros(bounds.extent() - bounds[rank + 1])}, axis);
}

Tensor Reshard(const Tensor& x, const Placement& from, const Placement& to, int rank) {
  if (to.sharded()) return CutShard(x, to, rank);
  if (from.sharded()) return PadShard(x, from, rank);
  return rank == 0 ? x : Full(x.type(), 0);
}

// A collective cuts at rows, so the split factor goes first.
Tensor ExchangeRows(const Node& collective, const Tensor& x, const Placement& split, int rank) {
  Attributes attributes = collective.attributes;
  attributes.Set("rank", rank);
  attributes.Set("bounds", split.bounds.List());
  if (split.dim == 0 && split.outer == 1) return Apply(*collective.op, {x}, attributes)[0];
  const int factor = split.dim + 1;
  const Tensor rows = Transpose(ExposeFactor(x, split), 0, factor);
  return Transpose(Apply(*collective.op, {rows}, attributes)[0], 0, factor);
}

class Localizer {
 public:
  Localizer(const Graph& graph, int rank)
      : graph_(graph), rank_(rank), local_(WithLocalTypes(graph, rank)), rewriter_(local_) {}

  Graph Run() {
    return rewriter_.Rewrite({.replace = [this](const Node& node) { return Replace(node); }});
  }

 private:
  static Graph WithLocalTypes(Graph graph, int rank) {
    for (Value& value : graph.values)
      value = {{value.type.dtype, value.placement.LocalShape(value.type.shape, rank)}};
    return graph;
  }

  const Placement& PlacementOf(ValueId value) const { return graph_.values[value].placement; }

  Tensors Replace(const Node& node) const {
    const Placement& to = PlacementOf(node.outputs[0]);
    const Shape& shape = local_.type(node.outputs[0]).shape;
    Tensors inputs = rewriter_.InputsOf(node);
    if (IsOp(&node, "reshard"))
      return {Reshape(Reshard(inputs[0], PlacementOf(node.inputs[0]), to, rank_), shape)};
    if ((IsOp(&node, "all_gather") || IsOp(&node, "reduce_scatter")) &&
        !node.attributes.Has("rank")) {
      const Placement& split = to.sharded() ? to : PlacementOf(node.inputs[0]);
      return {Reshape(ExchangeRows(node, inputs[0], split, rank_), shape)};
    }
    if (node.op->indices) {
      if (const int64_t first = FirstIndexed(node); first > 0)
        inputs[*node.op->indices] = inputs[*node.op->indices] - static_cast<double>(first);
    }
    Attributes attributes = node.attributes;
    if (IsOp(&node, "gather_terms") || IsOp(&node, "scatter_terms")) attributes.Set("rank", rank_);
    if (IsOp(&node, "scatter_terms")) attributes.Set("bounds", to.bounds.List());
    if (to.sharded() && node.op->localize != nullptr) {
      Shape origin(shape.size());
      origin[to.dim] = to.bounds[rank_];
      node.op->localize(attributes, local_.TypesOf(node.outputs), origin);
    }
    return Apply(*node.op, inputs, attributes);
  }

  // Where this rank's part of the dimension that the node's indices refer to starts.
  int64_t FirstIndexed(const Node& node) const {
    const ShardingRule rule = node.op->sharding(graph_.CallOf(node));
    const auto first_in = [&](const std::vector<ValueId>& values, const auto& labels) -> int64_t {
      for (size_t i = 0; i < values.size(); ++i) {
        const Placement& placement = PlacementOf(values[i]);
        if (placement.sharded() && labels[i][placement.dim] == ShardingRule::kIndexed)
          return placement.bounds[rank_];
      }
      return 0;
    };
    return std::max(first_in(node.inputs, rule.inputs), first_in(node.outputs, rule.outputs));
  }

  const Graph& graph_;
  int rank_;
  Graph local_;
  Rewriter rewriter_;
};

}  // namespace

Graph Localize(const Graph& graph, int rank) {
  return Verified(Localizer(graph, rank).Run(), "localize");
}

}  // namespace lockstep
