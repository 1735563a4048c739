// The ops that the fusion pass makes. They come after differentiation and partitioning, so they
// need no rule for either.
#include <algorithm>

#include "engine/ops/definition.h"

namespace lockstep {
namespace {

Expr ExprOf(const OpCall& call) { return ParseExpr(call.attributes.Text("expr")); }

Types InferFused(const OpCall& call) {
  const Expr expr = ExprOf(call);
  const Shape& shape = call.attributes.Ints("shape");
  for (const Instruction& instruction : expr.code) {
    if (instruction.op != ExprOp::kInput) continue;
    const double index = instruction.immediate;
    Expect(call,
           index >= 0 && index < static_cast<double>(call.inputs.size()) &&
               call.inputs[static_cast<size_t>(index)] == TensorType{instruction.dtype, shape},
           "the inputs that the expression reads");
  }
  Types outputs;
  for (int result : expr.results) outputs.push_back({expr.code[result].dtype, shape});
  return outputs;
}

[[maybe_unused]] const OpDef& kFused = RegisterOp({
    .name = "fused",
    .inputs = {0, OpDef::kAnyNumber},
    .infer = InferFused,
    .kernel = [](const OpCall& call) -> kernel::Any { return kernel::Elementwise{ExprOf(call)}; },
});

// The sum of an expression, which is never stored.
[[maybe_unused]] const OpDef& kFusedSum = RegisterOp({
    .name = "fused_sum",
    .inputs = {1, OpDef::kAnyNumber},
    .infer =
        [](const OpCall& call) {
          return MakeCall(FindOp("sum"), call.attributes, InferFused(call)).outputs;
        },
    .kernel = [](const OpCall& call) -> kernel::Any {
      return kernel::Reduce{kernel::Reduction::kSum, ExprOf(call)};
    },
});

// a · b + c.
[[maybe_unused]] const OpDef& kMatmulAdd = RegisterOp({
    .name = "matmul_add",
    .inputs = {3},
    .infer =
        [](const OpCall& call) {
          Types product = MakeCall(FindOp("matmul"), {}, {call.inputs[0], call.inputs[1]}).outputs;
          Expect(call, product[0] == call.inputs[2], "an addend of the product's type");
          return product;
        },
    .kernel = [](const OpCall&) -> kernel::Any { return kernel::Matmul{}; },
});

}  // namespace
}  // namespace lockstep
