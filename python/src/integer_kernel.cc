#include "python/src/integer_kernel.h"

#include <algorithm>
#include <array>

#include "kernels/base/loops.h"
#include "kernels/host_device.h"

namespace lockstep::python {
namespace {

constexpr int64_t kRunElements = 256;
using Run = std::array<int64_t, kRunElements>;

template <typename Visit>
void WithIntegers(DType dtype, Buffer buffer, const Visit& visit) {
  if (dtype == DType::kI64) return visit(HostAddress<int64_t>(buffer));
  if (dtype == DType::kI32) return visit(HostAddress<int32_t>(buffer));
  visit(HostAddress<uint8_t>(buffer));
}

// Leaves the results in the first run. Unsigned arithmetic is what may wrap.
void ComputeRun(ExprOp op, std::array<Run, 3>& runs, int64_t count) {
  auto& [a, b, c] = runs;
  const auto each = [&](const auto& result_at) {
    for (int64_t i = 0; i < count; ++i) runs[0][i] = static_cast<int64_t>(result_at(i));
  };
  const auto bits = [](int64_t value) { return static_cast<uint64_t>(value); };
  switch (op) {
    case ExprOp::kNeg:
      return each([&](int64_t i) { return -bits(a[i]); });
    case ExprOp::kAbs:
      return each([&](int64_t i) { return a[i] < 0 ? -bits(a[i]) : bits(a[i]); });
    case ExprOp::kAdd:
      return each([&](int64_t i) { return bits(a[i]) + bits(b[i]); });
    case ExprOp::kSub:
      return each([&](int64_t i) { return bits(a[i]) - bits(b[i]); });
    case ExprOp::kMul:
      return each([&](int64_t i) { return bits(a[i]) * bits(b[i]); });
    case ExprOp::kMax:
      return each([&](int64_t i) { return std::max(a[i], b[i]); });
    case ExprOp::kMin:
      return each([&](int64_t i) { return std::min(a[i], b[i]); });
    case ExprOp::kEqual:
      return each([&](int64_t i) { return a[i] == b[i]; });
    case ExprOp::kNotEqual:
      return each([&](int64_t i) { return a[i] != b[i]; });
    case ExprOp::kLess:
      return each([&](int64_t i) { return a[i] < b[i]; });
    case ExprOp::kLessEqual:
      return each([&](int64_t i) { return a[i] <= b[i]; });
    case ExprOp::kWhere:
      return each([&](int64_t i) { return a[i] != 0 ? b[i] : c[i]; });
    default:
      return;  // A cast, which storing does.
  }
}

class IntegerKernel final : public Kernel {
 public:
  explicit IntegerKernel(const KernelSpec& spec)
      : op_(std::get<kernel::Elementwise>(spec.op).expr.code.back().op), operands_(spec.inputs) {
    operands_.push_back(spec.outputs[0]);
    loops_ = NestLoops(operands_, spec.outputs[0].AxisOrder());
  }

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override { Walk(args, 0, {}); }

 private:
  using Offsets = std::array<int64_t, 4>;

  void Walk(const KernelArgs& args, size_t level, Offsets offsets) const {
    const Loop& loop = loops_[level];
    const bool is_innermost = level + 1 == loops_.size();
    const int64_t step = is_innermost ? kRunElements : 1;
    for (int64_t done = 0; done < loop.size; done += step) {
      if (is_innermost) {
        DoRun(args, offsets, std::min(step, loop.size - done));
      } else {
        Walk(args, level + 1, offsets);
      }
      for (size_t k = 0; k < operands_.size(); ++k) offsets[k] += step * loop.strides[k];
    }
  }

  void DoRun(const KernelArgs& args, const Offsets& offsets, int64_t count) const {
    const Strides& strides = loops_.back().strides;
    const size_t last = args.inputs.size();
    std::array<Run, 3> runs;
    for (size_t k = 0; k < last; ++k) {
      WithIntegers(operands_[k].dtype, args.inputs[k], [&](const auto* from) {
        for (int64_t i = 0; i < count; ++i) runs[k][i] = from[offsets[k] + i * strides[k]];
      });
    }
    ComputeRun(op_, runs, count);
    const bool to_bool = operands_[last].dtype == DType::kBool;
    WithIntegers(operands_[last].dtype, args.outputs[0], [&]<typename T>(T* to) {
      for (int64_t i = 0; i < count; ++i) {
        to[offsets[last] + i * strides[last]] =
            static_cast<T>(to_bool ? runs[0][i] != 0 : runs[0][i]);
      }
    });
  }

  ExprOp op_;
  std::vector<TensorDesc> operands_;  // The output is last.
  std::vector<Loop> loops_;
};

}  // namespace

bool SuitsIntegerKernel(const KernelSpec& spec) {
  constexpr std::array kOps = {ExprOp::kCast,  ExprOp::kNeg,      ExprOp::kAbs,  ExprOp::kAdd,
                               ExprOp::kSub,   ExprOp::kMul,      ExprOp::kMax,  ExprOp::kMin,
                               ExprOp::kEqual, ExprOp::kNotEqual, ExprOp::kLess, ExprOp::kLessEqual,
                               ExprOp::kWhere};
  const auto* elementwise = std::get_if<kernel::Elementwise>(&spec.op);
  if (elementwise == nullptr || spec.outputs[0].elements() == 0) return false;
  const std::vector<Instruction>& code = elementwise->expr.code;
  return code.size() == spec.inputs.size() + 1 &&
         std::ranges::find(kOps, code.back().op) != kOps.end() &&
         std::ranges::none_of(code, IsFloat, &Instruction::dtype);
}

std::unique_ptr<Kernel> PrepareIntegerKernel(const KernelSpec& spec) {
  return std::make_unique<IntegerKernel>(spec);
}

}  // namespace lockstep::python
