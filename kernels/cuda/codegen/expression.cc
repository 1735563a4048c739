#include "kernels/cuda/codegen/expression.h"

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "kernels/cuda/codegen/generate.h"

namespace lockstep::cuda {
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
    return absl::StrCat("__uint_as_float(0x",
                        absl::Hex(std::bit_cast<uint32_t>(static_cast<float>(value))), "U)");
  }
  return absl::StrCat("__longlong_as_double(Int64(0x", absl::Hex(std::bit_cast<uint64_t>(value)),
                      "ULL))");
}

std::string Call(const Instruction& instruction, const Expr& expr) {
  DType lane = LaneTypeOf(instruction.dtype);
  std::string operands;
  for (int i = 0; i < Arity(instruction.op); ++i) {
    lane = std::max(lane, LaneTypeOf(expr.code[instruction.operands[i]].dtype));
    absl::StrAppend(&operands, i == 0 ? "v" : ", v", instruction.operands[i]);
  }
  std::string call =
      absl::StrCat(FunctionName(instruction.op), "<", TypeName(lane), ">(", operands, ")");
  if (instruction.dtype == lane) return call;
  return absl::StrCat("As<", TypeName(instruction.dtype), ">(", call, ")");
}

}  // namespace

DType LaneTypeOf(DType dtype) {
  const bool needs_double = dtype == DType::kI32 || dtype == DType::kI64 || dtype == DType::kF64;
  return needs_double ? DType::kF64 : DType::kF32;
}

std::string_view TypeName(DType dtype) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"bool", "unsigned char", "int", "Int64", "Bf16", "float", "double"});
  static_assert(kNames.size() == static_cast<size_t>(DType::kF64) + 1);
  return kNames.at(static_cast<size_t>(dtype));
}

std::string WriteInstructions(const Expr& expr,
                              const std::function<std::string(size_t)>& element_of) {
  std::string text;
  for (size_t i = 0; i < expr.code.size(); ++i) {
    const Instruction& instruction = expr.code[i];
    const DType lane = LaneTypeOf(instruction.dtype);
    absl::StrAppend(&text, "    const ", TypeName(lane), " v", i, " = ");
    if (instruction.op == ExprOp::kInput) {
      absl::StrAppend(&text, "Widen(", element_of(static_cast<size_t>(instruction.immediate)), ")");
    } else if (instruction.op == ExprOp::kConstant) {
      text += Literal(RoundTo(instruction.dtype, instruction.immediate), lane);
    } else {
      text += Call(instruction, expr);
    }
    text += ";\n";
  }
  return text;
}

}  // namespace lockstep::cuda
