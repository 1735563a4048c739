#include "kernels/expr.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "kernels/base/error.h"
#include "kernels/base/number_text.h"

namespace lockstep {
namespace {

// In ExprOp's order.
constexpr auto kNames =
    std::to_array<std::string_view>({"input",     "constant",   "cast",      "neg",
                                     "abs",       "exp",        "log",       "log1p",
                                     "sqrt",      "tanh",       "sigmoid",   "relu",
                                     "gelu",      "gelu_slope", "gelu_tanh", "gelu_tanh_slope",
                                     "is_finite", "add",        "sub",       "mul",
                                     "div",       "pow",        "maximum",   "minimum",
                                     "equal",     "not_equal",  "less",      "less_equal",
                                     "where"});
static_assert(kNames.size() == static_cast<size_t>(ExprOp::kWhere) + 1);

constexpr double kSqrtTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

double NormalCdf(double x) { return 0.5 * std::erfc(-x / std::numbers::sqrt2); }
double GeluInnerTanh(double x) { return std::tanh(kSqrtTwoOverPi * (x + kGeluCubic * x * x * x)); }

int ParseEarlierInstruction(std::string_view word, const Expr& expr) {
  int index = 0;
  if (!absl::SimpleAtoi(word, &index) || index < 0 || index >= std::ssize(expr.code)) {
    throw BadInput("\"", word, "\" is not an earlier instruction of the expression");
  }
  return index;
}

Instruction ParseInstruction(const std::vector<std::string_view>& words, const Expr& expr) {
  const std::pair<std::string_view, std::string_view> head = absl::StrSplit(words[0], '.');
  const auto* name = std::find(kNames.begin(), kNames.end(), head.first);
  const std::optional<DType> dtype = ParseDType(head.second);
  if (name == kNames.end() || !dtype) throw BadInput("unknown instruction \"", words[0], "\"");
  Instruction instruction = {static_cast<ExprOp>(name - kNames.begin()), *dtype};
  const int arity = Arity(instruction.op);
  if (std::ssize(words) != 1 + std::max(arity, 1) ||
      (arity == 0 && !absl::SimpleAtod(words[1], &instruction.immediate))) {
    throw BadInput("wrong operands for instruction \"", words[0], "\"");
  }
  for (int i = 0; i < arity; ++i) {
    instruction.operands[i] = ParseEarlierInstruction(words[i + 1], expr);
  }
  return instruction;
}

}  // namespace

int Arity(ExprOp op) {
  if (op < ExprOp::kCast) return 0;
  if (op < ExprOp::kAdd) return 1;
  return op < ExprOp::kWhere ? 2 : 3;
}

std::string_view NameOf(ExprOp op) { return kNames.at(static_cast<size_t>(op)); }

int Expr::Add(ExprOp op, DType dtype, std::array<int, 3> operands) {
  code.push_back({op, dtype, operands});
  return static_cast<int>(code.size()) - 1;
}

int Expr::Input(int index, DType dtype) {
  code.push_back({ExprOp::kInput, dtype, {}, static_cast<double>(index)});
  return static_cast<int>(code.size()) - 1;
}

int Expr::Constant(double value, DType dtype) {
  code.push_back({ExprOp::kConstant, dtype, {}, value});
  return static_cast<int>(code.size()) - 1;
}

Expr Expr::Identity(DType dtype) {
  Expr expr;
  expr.results = {expr.Input(0, dtype)};
  return expr;
}

std::string ToString(const Expr& expr) {
  std::string text;
  for (const Instruction& instruction : expr.code) {
    absl::StrAppend(&text, NameOf(instruction.op), ".", NameOf(instruction.dtype));
    const int arity = Arity(instruction.op);
    if (arity == 0) absl::StrAppend(&text, " ", ExactText(instruction.immediate));
    for (int i = 0; i < arity; ++i) absl::StrAppend(&text, " ", instruction.operands[i]);
    text += "; ";
  }
  text += "return";
  for (int result : expr.results) absl::StrAppend(&text, " ", result);
  return text;
}

Expr ParseExpr(std::string_view text) {
  Expr expr;
  for (std::string_view statement : absl::StrSplit(text, ';')) {
    const std::vector<std::string_view> words = absl::StrSplit(statement, ' ', absl::SkipEmpty());
    if (words.empty()) continue;
    if (words[0] != "return") {
      expr.code.push_back(ParseInstruction(words, expr));
      continue;
    }
    for (size_t i = 1; i < words.size(); ++i) {
      expr.results.push_back(ParseEarlierInstruction(words[i], expr));
    }
  }
  return expr;
}

double Evaluate(ExprOp op, double a, double b, double c) {
  switch (op) {
    case ExprOp::kInput:
    case ExprOp::kConstant:
    case ExprOp::kCast:
      break;
    case ExprOp::kNeg:
      return -a;
    case ExprOp::kAbs:
      return std::abs(a);
    case ExprOp::kExp:
      return std::exp(a);
    case ExprOp::kLog:
      return std::log(a);
    case ExprOp::kLog1p:
      return std::log1p(a);
    case ExprOp::kSqrt:
      return std::sqrt(a);
    case ExprOp::kTanh:
      return std::tanh(a);
    case ExprOp::kSigmoid:
      return 1 / (1 + std::exp(-a));
    case ExprOp::kRelu:
      return a < 0 ? 0 : a;
    case ExprOp::kGelu:
      return a * NormalCdf(a);
    case ExprOp::kGeluSlope:
      return NormalCdf(a) + a * 0.5 * kSqrtTwoOverPi * std::exp(-0.5 * a * a);
    case ExprOp::kGeluTanh:
      return 0.5 * a * (1 + GeluInnerTanh(a));
    case ExprOp::kGeluTanhSlope: {
      const double t = GeluInnerTanh(a);
      return 0.5 * (1 + t) + 0.5 * a * (1 - t * t) * kSqrtTwoOverPi * (1 + 3 * kGeluCubic * a * a);
    }
    case ExprOp::kIsFinite:
      return std::isfinite(a) ? 1 : 0;
    case ExprOp::kAdd:
      return a + b;
    case ExprOp::kSub:
      return a - b;
    case ExprOp::kMul:
      return a * b;
    case ExprOp::kDiv:
      return a / b;
    case ExprOp::kPow:
      return std::pow(a, b);
    case ExprOp::kMax:
      return a > b || std::isnan(a) ? a : b;
    case ExprOp::kMin:
      return a < b || std::isnan(a) ? a : b;
    case ExprOp::kEqual:
      return a == b ? 1 : 0;
    case ExprOp::kNotEqual:
      return a != b ? 1 : 0;
    case ExprOp::kLess:
      return a < b ? 1 : 0;
    case ExprOp::kLessEqual:
      return a <= b ? 1 : 0;
    case ExprOp::kWhere:
      return a != 0 ? b : c;
  }
  return a;
}

}  // namespace lockstep
