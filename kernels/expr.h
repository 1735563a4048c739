#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/dtype.h"

namespace lockstep {

enum class ExprOp : uint8_t {
  kInput,     // The kernel's input number `immediate`.
  kConstant,  // `immediate`, rounded to the instruction's type.
  // One operand.
  kCast,
  kNeg,
  kAbs,
  kExp,
  kLog,
  kLog1p,
  kSqrt,
  kTanh,
  kSigmoid,
  kRelu,  // Keeps NaN.
  kGelu,  // x·Φ(x).
  kGeluSlope,
  kGeluTanh,  // GPT-2's approximation.
  kGeluTanhSlope,
  kIsFinite,
  // Two operands.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kPow,
  kMax,  // NaN if either is, as is kMin.
  kMin,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  // Three operands: a condition, the result where it holds, and the result elsewhere.
  kWhere,
};

int Arity(ExprOp op);
std::string_view NameOf(ExprOp op);

struct Instruction {
  ExprOp op = ExprOp::kConstant;
  DType dtype = DType::kF32;         // Of the result.
  std::array<int, 3> operands = {};  // Earlier instructions.
  double immediate = 0;

  bool operator==(const Instruction&) const = default;
};

// What a fused elementwise region computes for each element. Every instruction rounds its result
// to its own type, so a result never depends on what was fused with what, nor on where in a
// vector it was computed. Integers are exact up to 2^53.
struct Expr {
  std::vector<Instruction> code;
  std::vector<int> results;  // The instruction that each output stores.

  // Appends an instruction and returns its number.
  int Add(ExprOp op, DType dtype, std::array<int, 3> operands);
  int Input(int index, DType dtype);
  int Constant(double value, DType dtype);

  static Expr Identity(DType dtype);
  bool operator==(const Expr&) const = default;
};

// As in "input.f32 0; constant.f32 0.5; mul.f32 0 1; return 2".
std::string ToString(const Expr& expr);
Expr ParseExpr(std::string_view text);

// The definition of every op but kInput and kConstant, in double precision.
double Evaluate(ExprOp op, double a, double b, double c);

}  // namespace lockstep
