#include "engine/ops/definition.h"
#include "engine/ops/indexing.h"

namespace lockstep {
namespace {

const OpDef& kScatterAdd = RegisterOp({
    .name = "scatter_add",
    .inputs = {2},
    .infer = [](const OpCall& call) -> Types {
      const TensorType& rows = call.inputs[0];
      Expect(call, IsFloatOfRank(rows, 2) && IsIndexVector(call.inputs[1], rows.shape[0]),
             "a matrix and an index for each row");
      return {{rows.dtype, {call.attributes.Int("rows"), rows.shape[1]}}};
    },
    .gradient = [](const GradientArgs& g) -> Tensors {
      return {Gather(g.output_grad, g.inputs[1])};
    },
    .sharding = [](const OpCall& call) { return Einsum("nc,n->vc", call); },
    .generator = true,
    .localize = [](Attributes& attributes, const Types& shards,
                   const Shape& /*origin*/) { attributes.Set("rows", shards[0].shape[0]); },
    .needs_origin = true,
    .indices = 1,
    .kernel = [](const OpCall&) -> kernel::Any { return kernel::ScatterAdd{}; },
});

const OpDef& kGather = RegisterOp({
    .name = "gather",
    .inputs = {2},
    .infer = [](const OpCall& call) -> Types {
      const TensorType& table = call.inputs[0];
      const int64_t count = NumElements(call.inputs[1].shape);
      Expect(call, IsFloatOfRank(table, 2) && IsIndexVector(call.inputs[1], count),
             "a matrix and integer indices");
      return {{table.dtype, {count, table.shape[1]}}};
    },
    .gradient = [](const GradientArgs& g) -> Tensors {
      return {ScatterAdd(g.output_grad, g.inputs[1], g.inputs[0].size(0))};
    },
    .sharding = [](const OpCall& call) { return Einsum("vc,n->nc", call); },
    .needs_origin = true,
    .indices = 1,
    .kernel = [](const OpCall&) -> kernel::Any { return kernel::Gather{}; },
});

}  // namespace

Tensor ScatterAdd(const Tensor& rows, const Tensor& indices, int64_t count) {
  return Apply(kScatterAdd, {rows, indices}, {{"rows", count}})[0];
}

Tensor Gather(const Tensor& table, const Tensor& indices) {
  const Tensor rows = Apply(kGather, {table, Reshape(indices, {indices.elements()})})[0];
  Shape shape = indices.shape();
  shape.push_back(table.size(1));
  return Reshape(rows, shape);
}

}  // namespace lockstep
