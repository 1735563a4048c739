#include "kernels/gpu/plan/formula.h"

#include <algorithm>
#include <functional>

namespace lockstep::gpu {

Operand Operand::Along(size_t axis, const Shape& shape) const {
  Strides strides(shape.size(), 0);
  strides[axis] = desc.strides[0];
  return As(shape, strides);
}

Operand Operand::OnlyAlong(size_t axis, size_t rank) const {
  Shape shape(rank, 1);
  shape[axis] = desc.shape[0];
  return As(shape, RowMajorStrides(shape));
}

struct Term::Node {
  ExprOp op = ExprOp::kConstant;
  std::vector<Term> operands;
  Operand input;
  double constant = 0;
};

Term::Term(const Operand& operand)
    : node_(std::make_shared<Node>(Node{.op = ExprOp::kInput, .input = operand})) {}

Term::Term(double constant) : node_(std::make_shared<Node>(Node{.constant = constant})) {}

Term::Term(ExprOp op, const std::vector<Term>& operands)
    : node_(std::make_shared<Node>(Node{op, operands})) {}

// A term that is used twice is written twice, and the compiler merges the two.
Expr Term::Compile(const std::vector<Term>& terms, std::vector<Operand>& inputs) {
  Expr expr;
  const std::function<int(const Term&)> append = [&](const Term& term) {
    const Node& node = *term.node_;
    if (node.op == ExprOp::kConstant) return expr.Constant(node.constant, DType::kF32);
    if (node.op == ExprOp::kInput) {
      const auto index = std::find(inputs.begin(), inputs.end(), node.input) - inputs.begin();
      if (index == std::ssize(inputs)) inputs.push_back(node.input);
      return expr.Input(static_cast<int>(index), node.input.desc.dtype);
    }
    std::array<int, 3> operands = {};
    for (size_t i = 0; i < node.operands.size(); ++i) operands[i] = append(node.operands[i]);
    return expr.Add(node.op, DType::kF32, operands);
  };
  for (const Term& term : terms) expr.results.push_back(append(term));
  return expr;
}

}  // namespace lockstep::gpu
