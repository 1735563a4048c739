#include <limits>

#include "kernels/base/philox.h"
#include "kernels/reference/kernels.h"

namespace lockstep::reference {
namespace {

// The value of every instruction at one element.
std::vector<double> Interpret(const Expr& expr, const Views& in, const Index& i) {
  std::vector<double> values;
  values.reserve(expr.code.size());
  for (const Instruction& instruction : expr.code) {
    double value = instruction.immediate;
    if (instruction.op == ExprOp::kInput) {
      value = in[static_cast<size_t>(instruction.immediate)][i];
    } else if (instruction.op != ExprOp::kConstant) {
      std::array<double, 3> x = {};
      for (int k = 0; k < Arity(instruction.op); ++k) x[k] = values[instruction.operands[k]];
      value = Evaluate(instruction.op, x[0], x[1], x[2]);
    }
    values.push_back(RoundTo(instruction.dtype, value));
  }
  return values;
}

}  // namespace

void Run(const kernel::Elementwise& op, const Views& in, const Views& out) {
  ForEachIndex(out[0].shape(), [&](const Index& i) {
    const std::vector<double> values = Interpret(op.expr, in, i);
    for (size_t k = 0; k < out.size(); ++k) out[k][i] = values[op.expr.results[k]];
  });
}

void Run(const kernel::Reduce& op, const Views& in, const Views& out) {
  const View& y = out[0];
  const bool sum = op.reduction == kernel::Reduction::kSum;
  // Storing saturates -inf to an integer's lowest value, but would make a bool true.
  const double lowest = y.dtype() == DType::kBool ? 0 : -std::numeric_limits<double>::infinity();
  Totals totals(y.shape(), sum ? 0 : lowest);
  ForEachIndex(in[0].shape(), [&](const Index& i) {
    Index j = i;
    for (size_t axis = 0; axis < j.size(); ++axis) j[axis] = y.size(axis) == 1 ? 0 : i[axis];
    const double x = Interpret(op.expr, in, i)[op.expr.results[0]];
    totals[j] = Evaluate(sum ? ExprOp::kAdd : ExprOp::kMax, totals[j], x, 0);
  });
  totals.StoreTo(y);
}

void Run(const kernel::ArgMax& op, const Views& in, const Views& out) {
  const View& x = in[0];
  ForEachIndex(out[0].shape(), [&](const Index& first) {
    Index best = first;
    for (Index i = first; i[op.axis] < x.size(op.axis); ++i[op.axis]) {
      if (Beats(x[i], x[best])) best = i;
    }
    out[0][first] = static_cast<double>(best[op.axis]);
  });
}

void Run(const kernel::Random& op, const Views& in, const Views& out) {
  // A seed has more bits than a double.
  std::array<int64_t, 3> key = {};
  for (int64_t k = 0; k < 3; ++k) {
    Element(DType::kI64, reinterpret_cast<std::byte*>(&key[k])).CopyBitsFrom(in[0](k));
  }
  const int64_t start = op.offset + (op.strides.empty() ? 0 : key[2] * op.strides[0]);
  ForEachIndex(out[0].shape(), [&](const Index& i) {
    int64_t n = start;
    for (size_t axis = 0; axis < i.size(); ++axis) n += i[axis] * op.strides[axis];
    out[0][i] = UnitFloat(Philox(key[0], n / 4, static_cast<uint32_t>(key[1]), op.stream)[n % 4]);
  });
}

}  // namespace lockstep::reference
