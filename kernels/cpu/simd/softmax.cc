#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/operands.h"
#include "kernels/cpu/simd/parallel_for.h"
#include "kernels/cpu/simd/routines.h"

namespace lockstep::cpu {
namespace {

using RowFunction = void (*)(const KernelSpec& spec, const KernelArgs& args, int64_t row);

// oneDNN's softmax would turn a row with NaN into zeros, and so hide a diverged model.
void SoftmaxOfRow(const KernelSpec& spec, const KernelArgs& args, int64_t row) {
  const int64_t classes = spec.inputs[0].shape[1];
  const float* logits = RowOf(spec.inputs[0], args.inputs[0], row);
  const auto [maximum, sum] = BestRoutines().exp_sum(logits, classes);
  BestRoutines().scaled_softmax(logits, maximum, static_cast<float>(1 / sum),
                                RowOf(spec.outputs[0], args.outputs[0], row), classes);
}

void CrossEntropyOfRow(const KernelSpec& spec, const KernelArgs& args, int64_t row) {
  const int64_t classes = spec.inputs[0].shape[1];
  const float* logits = RowOf(spec.inputs[0], args.inputs[0], row);
  const int64_t target = IndexAt(spec.inputs[1], args.inputs[1], row);
  const auto [maximum, sum] = BestRoutines().exp_sum(logits, classes);
  const double log_sum = maximum + std::log(sum);
  const bool counts = target >= 0 && target < classes;
  *RowOf(spec.outputs[0], args.outputs[0], row) =
      counts ? static_cast<float>(log_sum - logits[target]) : 0;
  *RowOf(spec.outputs[1], args.outputs[1], row) = static_cast<float>(log_sum);
}

void CrossEntropyGradOfRow(const KernelSpec& spec, const KernelArgs& args, int64_t row) {
  const int64_t classes = spec.inputs[1].shape[1];
  const int64_t target = IndexAt(spec.inputs[2], args.inputs[2], row);
  float* grads = RowOf(spec.outputs[0], args.outputs[0], row);
  if (target < 0 || target >= classes) {
    std::fill_n(grads, classes, 0.0F);
    return;
  }
  const float scale = *RowOf(spec.inputs[0], args.inputs[0], row);
  const float* logits = RowOf(spec.inputs[1], args.inputs[1], row);
  const float log_sum = *RowOf(spec.inputs[3], args.inputs[3], row);
  // First, because the gradient may overwrite the logits.
  const float at_target = scale * std::expm1(logits[target] - log_sum);
  BestRoutines().scaled_softmax(logits, log_sum, scale, grads, classes);
  grads[target] = at_target;
}

class RowwiseKernel final : public Kernel {
 public:
  RowwiseKernel(RowFunction function, KernelSpec spec, const TensorDesc& logits, int threads)
      : function_(function),
        spec_(std::move(spec)),
        rows_(logits.shape[0]),
        threads_(ThreadsFor(threads, logits.elements())) {
    RequireF32(std::holds_alternative<kernel::Softmax>(spec_.op) ? "softmax" : "cross-entropy",
               logits);
  }

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    ParallelShare(threads_, rows_, 1, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t row = begin; row < end; ++row) function_(spec_, args, row);
    });
  }

 private:
  RowFunction function_;
  KernelSpec spec_;
  int64_t rows_;
  int threads_;
};

}  // namespace

void ChooseLayouts(const kernel::Softmax& /*op*/, KernelSpec& spec) { PackRows(spec.inputs[0]); }

void ChooseLayouts(const kernel::CrossEntropy& /*op*/, KernelSpec& spec) {
  PackRows(spec.inputs[0]);
}

void ChooseLayouts(const kernel::CrossEntropyGrad& /*op*/, KernelSpec& spec) {
  PackRows(spec.inputs[1]);
}

std::unique_ptr<Kernel> Prepare(const kernel::Softmax& /*op*/, const KernelSpec& spec,
                                int threads) {
  return std::make_unique<RowwiseKernel>(SoftmaxOfRow, spec, spec.inputs[0], threads);
}

std::unique_ptr<Kernel> Prepare(const kernel::CrossEntropy& /*op*/, const KernelSpec& spec,
                                int threads) {
  return std::make_unique<RowwiseKernel>(CrossEntropyOfRow, spec, spec.inputs[0], threads);
}

std::unique_ptr<Kernel> Prepare(const kernel::CrossEntropyGrad& /*op*/, const KernelSpec& spec,
                                int threads) {
  return std::make_unique<RowwiseKernel>(CrossEntropyGradOfRow, spec, spec.inputs[1], threads);
}

}  // namespace lockstep::cpu
