#include "engine/passes/simplify.h"

#include "engine/graph/verifier.h"
#include "engine/ops/ops.h"
#include "engine/ops/registry.h"
#include "engine/passes/rewriter.h"

namespace lockstep {
namespace {

// ReLU commutes with a maximum, and has fewer elements to visit after it.
Tensors PoolBeforeRelu(const Rewriter& rewriter, const Node& pool) {
  if (!IsOp(&pool, "max_pool")) return {};
  const Node* relu = rewriter.PrivateProducer(pool.inputs[0]);
  if (!IsOp(relu, "relu")) return {};
  return {Relu(Apply(*pool.op, rewriter.InputsOf(*relu), pool.attributes)[0])};
}

// (ab)' = b'a'. The gradient of a weight that is used transposed then lies as the weight does.
Tensors TransposeOperands(const Rewriter& rewriter, const Node& permute) {
  if (!IsOp(&permute, "permute") || permute.attributes.Ints("axes") != Axes{1, 0}) return {};
  const Node* matmul = rewriter.PrivateProducer(permute.inputs[0]);
  if (!IsOp(matmul, "matmul")) return {};
  const Tensors operands = rewriter.InputsOf(*matmul);
  return {Matmul(Transpose(operands[1]), Transpose(operands[0]))};
}

}  // namespace

Graph Simplify(const Graph& graph) {
  Rewriter rewriter(graph);
  const auto first_identity = [&](const Node& node) {
    for (const auto identity : {PoolBeforeRelu, TransposeOperands}) {
      if (Tensors results = identity(rewriter, node); !results.empty()) return results;
    }
    return Tensors();
  };
  return Verified(rewriter.Rewrite({.replace = first_identity}), "simplify");
}

}  // namespace lockstep
