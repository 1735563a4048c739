// Operators that take tensors of indices.
#include "engine/onnx/operators.h"
#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/passes/constants.h"

namespace lockstep {
namespace {

// One known index makes a view, which moves nothing and splits as its input does.
Tensor GatherAlong(const OnnxCall& c) {
  const int64_t axis = c.Int("axis", 0);
  const auto known = c[1].rank() == 0 ? KnownValues(c[1]) : std::nullopt;
  if (!known) return Take(c[0], axis, c[1]);
  const int64_t index = c.Known(1)[0];
  const int64_t first = index < 0 ? index + c[0].size(axis) : index;
  return Squeeze(Slice(c[0], axis, first, first + 1), axis);
}

// The last axis of `tuples` holds an index for each of some axes, which follow `shared` others.
Tensors IndicesOfTuples(const Tensor& tuples, const Tensor& indexed, int64_t shared) {
  if (shared < 0 || shared >= tuples.rank() || shared + tuples.size(-1) > indexed.rank())
    throw BadInput("the indices ", ToString(tuples.shape()), " do not fit ",
                   ToString(indexed.type()));
  Tensors indices;
  for (int64_t axis = 0; axis < shared; ++axis) {
    Shape shape(tuples.rank() - 1, 1);
    shape[axis] = tuples.size(axis);
    indices.push_back(Reshape(Iota(DType::kI64, shape[axis]), shape));
  }
  for (int64_t i = 0; i < tuples.size(-1); ++i)
    indices.push_back(Squeeze(Slice(tuples, -1, i, i + 1), -1));
  return indices;
}

Tensor Scatter(const OnnxCall& c, const Tensors& indices) {
  return (c.Choice("reduction", {"none", "add"}) == "add" ? IndexAdd : IndexPut)(c[0], indices,
                                                                                 c[2]);
}

Tensor OneHot(const OnnxCall& c) {
  const double depth = RoundTo(DType::kI32, c.KnownNumber(1));
  const Tensor index = Cast(c[0], DType::kI64);
  const Tensor is_hot = Equal(Unsqueeze(Where(Less(index, 0), index + depth, index), -1),
                              Iota(DType::kI64, static_cast<int64_t>(depth)));
  const Tensors values = Split(c[2], 0, {1, 1});
  return MoveAxis(Where(is_hot, values[1], values[0]), -1, c.Int("axis", -1));
}

}  // namespace

void AddIndexOperators(OnnxOperators& table) {
  using C = const OnnxCall&;
  table.Add("Gather", GatherAlong);
  table.Add("GatherElements", [](C c) { return TakeAlong(c[0], c.Int("axis", 0), c[1]); });
  table.Add("GatherND",
            [](C c) { return Index(c[0], IndicesOfTuples(c[1], c[0], c.Int("batch_dims", 0))); });
  table.Add("OneHot", OneHot, KnownAt(1, 2));
  table.Add("ScatterElements",
            [](C c) { return Scatter(c, IndicesAlong(c[1], c.Int("axis", 0))); });
  table.Add("ScatterND", [](C c) { return Scatter(c, IndicesOfTuples(c[1], c[0], 0)); });
}

}  // namespace lockstep
