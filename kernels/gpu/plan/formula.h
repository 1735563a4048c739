#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/kernel_spec.h"

namespace lockstep::gpu {

// A tensor that a kernel will be given, or will keep in its scratch.
struct Operand {
  enum class Area : uint8_t { kInput, kOutput, kScratch };

  Area area = Area::kScratch;
  int64_t index = 0;  // The operand's number, or a byte offset into the scratch.
  TensorDesc desc;
  int64_t offset = 0;  // In bytes, from there.

  // The same memory, seen another way.
  Operand As(const Shape& shape, const Strides& strides) const {
    return {area, index, {desc.dtype, shape, strides}, offset};
  }
  // A vector that runs along one axis of `shape`, and repeats along the others.
  Operand Along(size_t axis, const Shape& shape) const;
  // The same with size 1 on the others, as a reduction's result has.
  Operand OnlyAlong(size_t axis, size_t rank) const;

  bool operator==(const Operand&) const = default;
};

// Arithmetic in f32 on operands of one shape, for the steps of a kernel that are generated.
class Term {
 public:
  Term(const Operand& operand);
  Term(double constant);
  Term(ExprOp op, const std::vector<Term>& operands);

  // An expression with a result for each term. It adds the operands that it reads to `inputs`.
  static Expr Compile(const std::vector<Term>& terms, std::vector<Operand>& inputs);

 private:
  struct Node;
  std::shared_ptr<const Node> node_;
};

inline Term operator+(const Term& a, const Term& b) { return {ExprOp::kAdd, {a, b}}; }
inline Term operator-(const Term& a, const Term& b) { return {ExprOp::kSub, {a, b}}; }
inline Term operator*(const Term& a, const Term& b) { return {ExprOp::kMul, {a, b}}; }
inline Term operator/(const Term& a, const Term& b) { return {ExprOp::kDiv, {a, b}}; }

}  // namespace lockstep::gpu
