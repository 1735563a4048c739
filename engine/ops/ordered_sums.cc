#include "engine/ops/ordered_sums.h"

#include "engine/ops/definition.h"

namespace lockstep {
namespace {

TensorType Stacked(TensorType term, int64_t count) {
  term.shape.insert(term.shape.begin(), count);
  return term;
}

// From partial to replicated. Its inputs travel together. Localize gives it the attribute "rank".
const OpDef& kGatherTerms = RegisterOp({
    .name = "gather_terms",
    .inputs = {1, OpDef::kAnyNumber},
    .infer =
        [](const OpCall& call) {
          Types stacks;
          for (const TensorType& term : call.inputs) {
            Expect(call, term.dtype == call.inputs[0].dtype, "inputs of one element type");
            stacks.push_back(Stacked(term, call.attributes.Int("ranks")));
          }
          return stacks;
        },
    .collective = true,
});

// The same for one input, but a rank gets only its own rows of each term. Localize gives it the
// attributes "rank" and "bounds": where the ranks' rows meet.
[[maybe_unused]] const OpDef& kScatterTerms = RegisterOp({
    .name = "scatter_terms",
    .infer = [](const OpCall& call) -> Types {
      TensorType term = call.inputs[0];
      Expect(call, !term.shape.empty(), "an input with rows");
      if (call.attributes.Has("rank")) {
        const std::vector<int64_t>& bounds = call.attributes.Ints("bounds");
        const int64_t rank = call.attributes.Int("rank");
        Expect(call, rank >= 0 && rank + 1 < std::ssize(bounds), "bounds for the rank");
        term.shape[0] = bounds[rank + 1] - bounds[rank];
      }
      return {Stacked(term, call.attributes.Int("ranks"))};
    },
    .collective = true,
});

// (total, stack): ((total + stack[0]) + stack[1]) + ...
[[maybe_unused]] const OpDef& kAddInOrder = RegisterOp({
    .name = "add_in_order",
    .inputs = {2},
    .infer = [](const OpCall& call) -> Types {
      const TensorType& stack = call.inputs[1];
      Expect(call, !stack.shape.empty() && stack == Stacked(call.inputs[0], stack.shape[0]),
             "a total and a stack of its terms");
      return {call.inputs[0]};
    },
    .composed = [](const Tensors& in, const Attributes& /*attributes*/) -> Tensors {
      Tensor total = in[0];
      for (int64_t i = 0; i < in[1].size(0); ++i)
        total = total + Reshape(Slice(in[1], 0, i, i + 1), total.shape());
      return {total};
    },
});

const OpDef& kSumRowSquares = RegisterOp({
    .name = "sum_row_squares",
    .infer = [](const OpCall& call) -> Types {
      Expect(call, IsFloatOfRank(call.inputs[0], 2), "a matrix of floats");
      return {{call.inputs[0].dtype, {call.inputs[0].shape[0], 1}}};
    },
    .sharding = [](const OpCall& call) { return Einsum("r_->r_", call); },
    .kernel = [](const OpCall& call) -> kernel::Any {
      Expr square = Expr::Identity(call.inputs[0].dtype);
      square.results = {square.Add(ExprOp::kMul, call.inputs[0].dtype, {0, 0})};
      return kernel::Reduce{kernel::Reduction::kSum, square, /*rows_apart=*/true};
    },
});

}  // namespace

Tensor GatherTerms(const Tensor& x, int ranks) {
  if (ranks == 1) return Reshape(x, Stacked(x.type(), 1).shape);
  return Apply(kGatherTerms, {x}, {{"ranks", ranks}})[0];
}

Tensor SumRowSquares(const Tensor& matrix) { return Apply(kSumRowSquares, {matrix})[0]; }

}  // namespace lockstep
