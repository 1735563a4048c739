#include "engine/runtime/fuse_activations.h"

#include <optional>

namespace lockstep {
namespace {

// The step's one op, if it has one operand and is all that the step does but for widening a bf16
// input and rounding its result.
std::optional<ExprOp> LoneActivation(const Step& step) {
  if (!step.Runs<kernel::Elementwise>() || step.inputs.size() != 1 || step.outputs.size() != 1) {
    return std::nullopt;
  }
  const Expr& expr = std::get<kernel::Elementwise>(step.spec.op).expr;
  std::optional<ExprOp> activation;
  const Instruction* at = &expr.code[expr.results[0]];
  for (; Arity(at->op) == 1; at = &expr.code[at->operands[0]]) {
    if (!IsFloat(at->dtype) || at->dtype < step.spec.inputs[0].dtype) return std::nullopt;
    if (at->op == ExprOp::kCast) continue;
    if (activation) return std::nullopt;
    activation = at->op;
  }
  return at->op == ExprOp::kInput ? activation : std::nullopt;
}

bool IsAllOf(const TensorDesc& desc, const Address& address, const TensorDesc& product) {
  return address.offset == 0 && desc.dtype == product.dtype && desc.IsRowMajor() &&
         desc.elements() == product.elements();
}

}  // namespace

StepList FuseActivations(StepList list, const Device& device) {
  std::vector<std::vector<size_t>> readers(list.blocks.size());
  for (size_t i = 0; i < list.steps.size(); ++i) {
    for (const Address& input : list.steps[i].inputs) readers[input.block].push_back(i);
  }
  std::vector<bool> absorbed(list.steps.size());
  for (Step& product : list.steps) {
    if (!product.Runs<kernel::Matmul>()) continue;
    const std::vector<size_t>& users = readers[product.outputs[0].block];
    if (users.empty()) continue;
    const Step& next = list.steps[users[0]];
    const TensorDesc y = product.spec.outputs[0];
    const std::optional<ExprOp> activation = LoneActivation(next);
    if (!activation || !IsAllOf(next.spec.inputs[0], next.inputs[0], y) ||
        !IsAllOf(next.spec.outputs[0], next.outputs[0], y)) {
      continue;
    }
    Step fused = product;
    fused.spec.op = kernel::Matmul{activation};
    fused.outputs = next.outputs;
    if (users.size() > 1) {
      fused.outputs.push_back(product.outputs[0]);
      fused.spec.outputs.push_back(y);
    }
    if (!device.FusesActivation(fused.spec)) continue;
    product = std::move(fused);
    absorbed[users[0]] = true;
  }
  StepList result = {std::move(list.blocks), {}};
  for (size_t i = 0; i < absorbed.size(); ++i) {
    if (!absorbed[i]) result.steps.push_back(std::move(list.steps[i]));
  }
  return result;
}

}  // namespace lockstep
