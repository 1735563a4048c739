#include "kernels/gpu/codegen/expression.h"

#include <array>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "kernels/gpu/codegen/generate.h"

namespace lockstep::gpu {
namespace {

std::string FunctionName(ExprOp op) {
  std::string name = "op::";
  for (const std::string_view word : absl::StrSplit(NameOf(op), '_')) {
    name += absl::ascii_toupper(word[0]);
    name += word.substr(1);
  }
  return name;
}

// By its bits, which also spells NaN and the infinities.
std::string Literal(double value, DType lane) {
  if (lane == DType::kF32) {
    return absl::StrCat("FloatOfBits(0x",
                        absl::Hex(std::bit_cast<uint32_t>(static_cast<float>(value))), "U)");
  }
  if (lane == DType::kI64)
    return absl::StrCat("Int64(0x", absl::Hex(static_cast<int64_t>(value)), "UL)");
  return absl::StrCat("DoubleOfBits(0x", absl::Hex(std::bit_cast<uint64_t>(value)), "UL)");
}

// Whether the op takes integers to integers.
bool KeepsIntegers(const Instruction& instruction) {
  const ExprOp op = instruction.op;
  if (op == ExprOp::kDiv || op == ExprOp::kPow) return !IsFloat(instruction.dtype);
  return op <= ExprOp::kAbs || op == ExprOp::kRelu || op >= ExprOp::kAdd;
}

std::string Call(const Instruction& instruction, const Expr& expr, DType wide) {
  bool is_wide = LaneTypeOf(instruction.dtype, wide) == wide;
  bool has_fractions = !KeepsIntegers(instruction);
  std::string operands;
  for (int i = 0; i < Arity(instruction.op); ++i) {
    absl::StrAppend(&operands, i == 0 ? "v" : ", v", instruction.operands[i]);
    if (instruction.op == ExprOp::kWhere && i == 0) {
      operands += " != 0";
      continue;
    }
    const DType dtype = expr.code[instruction.operands[i]].dtype;
    is_wide |= LaneTypeOf(dtype, wide) == wide;
    has_fractions |= IsFloat(dtype);
  }
  // With no double to hold both, an integer that meets a float becomes one.
  const DType lane = is_wide && (IsFloat(wide) || !has_fractions) ? wide : DType::kF32;
  std::string call =
      absl::StrCat(FunctionName(instruction.op), "<", TypeName(lane), ">(", operands, ")");
  if (instruction.dtype == lane) return call;
  return absl::StrCat("As<", TypeName(instruction.dtype), ">(", call, ")");
}

}  // namespace

DType LaneTypeOf(DType dtype, DType wide) {
  const bool is_wide = dtype == DType::kI32 || dtype == DType::kI64 || dtype == DType::kF64;
  return is_wide ? wide : DType::kF32;
}

std::string_view TypeName(DType dtype) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"bool", "Byte", "int", "Int64", "Bf16", "float", "double"});
  static_assert(kNames.size() == static_cast<size_t>(DType::kF64) + 1);
  return kNames.at(static_cast<size_t>(dtype));
}

std::string WriteInstructions(const Expr& expr, DType wide,
                              const std::function<std::string(size_t)>& element_of) {
  std::string text;
  for (size_t i = 0; i < expr.code.size(); ++i) {
    const Instruction& instruction = expr.code[i];
    const DType lane = LaneTypeOf(instruction.dtype, wide);
    absl::StrAppend(&text, "    const ", TypeName(lane), " v", i, " = ");
    if (instruction.op == ExprOp::kInput) {
      absl::StrAppend(&text, "Widen(", element_of(static_cast<size_t>(instruction.immediate)), ")");
    } else if (instruction.op == ExprOp::kConstant) {
      text += Literal(RoundTo(instruction.dtype, instruction.immediate), lane);
    } else {
      text += Call(instruction, expr, wide);
    }
    text += ";\n";
  }
  return text;
}

}  // namespace lockstep::gpu
