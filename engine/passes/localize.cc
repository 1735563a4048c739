#include "engine/passes/localize.h"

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
  const std::vector<int64_t>& bounds = placement.bounds;
  return Concat({zeros(bounds[rank]), exposed, zeros(bounds.back() - bounds[rank + 1])}, axis);
}

Tensor Reshard(const Tensor& x, const Placement& from, const Placement& to, int rank) {
  if (to.sharded()) return CutShard(x, to, rank);
  if (from.sharded()) return PadShard(x, from, rank);
  return rank == 0 ? x : Full(x.type(), 0);
}

}  // namespace

Graph Localize(const Graph& graph, int rank) {
  Graph local = graph;
  for (Value& value : local.values) {
    value = {{value.type.dtype, value.placement.LocalShape(value.type.shape, rank)}};
  }

  Rewriter rewriter(local);
  const auto localize = [&](const Node& node) -> Tensors {
    const Placement& placement = graph.values[node.outputs[0]].placement;
    const Shape& shape = local.type(node.outputs[0]).shape;
    if (IsOp(&node, "reshard")) {
      const ValueId input = node.inputs[0];
      return {
          Reshape(Reshard(rewriter[input], graph.values[input].placement, placement, rank), shape)};
    }
    if (!placement.sharded() || node.op->localize == nullptr) return {};
    Shape origin(shape.size());
    origin[placement.dim] = placement.bounds[rank];
    Attributes attributes = node.attributes;
    node.op->localize(attributes, shape, origin);
    return Apply(*node.op, rewriter.InputsOf(node), attributes);
  };
  return Verified(rewriter.Rewrite({.replace = localize}), "localize");
}

}  // namespace lockstep
