#include "kernels/cpu/direct/batch_norm.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/rounding.h"
#include "kernels/cpu/direct/batch_norm_rows.h"
#include "kernels/cpu/simd/operands.h"
#include "kernels/cpu/simd/parallel_for.h"

namespace lockstep::cpu {
namespace {

class BatchNormKernel final : public Kernel {
 public:
  BatchNormKernel(double epsilon, const KernelSpec& spec, bool backward, int threads)
      : epsilon_(epsilon),
        backward_(backward),
        dtype_(spec.inputs[0].dtype),
        channels_(spec.inputs[0].shape[1]),
        rows_(channels_ == 0 ? 0 : spec.inputs[0].elements() / channels_),
        threads_(ThreadsFor(threads, rows_ * channels_)),
        parts_(spec.reproducible
                   ? std::clamp<int64_t>(rows_ * channels_ / kLeastPartElements, 1, kMostParts)
                   : threads_) {
    if (dtype_ != DType::kBf16) RequireF32("batch norm", spec.inputs[0]);
  }

  int64_t scratch_bytes() const override {
    return SumBytes() + 3 * channels_ * SizeOf(DType::kF32);
  }

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    if (rows_ == 0) {
      for (size_t i : {1, 2}) std::fill_n(HostAddress<float>(args.outputs[i]), channels_, 0.0F);
      return;
    }
    const ChannelFactors factors = backward_ ? Backward(args) : Forward(args);
    ParallelShare(threads_, rows_, 1, [&](int64_t begin, int64_t end, int /*thread*/) {
      ApplyChannelFactors(RowsOf(args, begin, end), factors);
    });
  }

 private:
  static constexpr int64_t kLeastPartElements = 16384;
  static constexpr int64_t kMostParts = 64;

  // A part's sums and products, on cache lines of their own.
  int64_t PartDoubles() const {
    return RoundUp(2 * channels_, kBufferAlignment / SizeOf(DType::kF64));
  }
  int64_t SumBytes() const { return parts_ * PartDoubles() * SizeOf(DType::kF64); }
  float* Spare(const KernelArgs& args, int64_t index) const {
    return HostAddress<float>(args.scratch + SumBytes()) + index * channels_;
  }

  ChannelRows RowsOf(const KernelArgs& args, int64_t begin, int64_t end) const {
    const int64_t offset = begin * channels_ * SizeOf(dtype_);
    return {end - begin,
            channels_,
            dtype_ == DType::kBf16,
            HostAddress(args.inputs[backward_ ? 1 : 0] + offset),
            backward_ ? HostAddress(args.inputs[0] + offset) : nullptr,
            HostAddress(args.outputs[0] + offset)};
  }

  // Returns the sums, which the products follow.
  const double* SumColumns(const KernelArgs& args, const float* centre) const {
    auto* totals = HostAddress<double>(args.scratch);
    std::fill_n(totals, parts_ * PartDoubles(), 0.0);
    ParallelFor(threads_, parts_, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t part = begin; part < end; ++part) {
        AddChannelSums(RowsOf(args, rows_ * part / parts_, rows_ * (part + 1) / parts_), centre,
                       totals + part * PartDoubles());
      }
    });
    for (int64_t part = 1; part < parts_; ++part) {
      for (int64_t i = 0; i < 2 * channels_; ++i) totals[i] += totals[part * PartDoubles() + i];
    }
    return totals;
  }

  // The mean of a few rows from all over. Distances from it are on the scale of the spread, so one
  // pass gives the variance.
  void EstimateMean(const KernelArgs& args, float* estimate) const {
    const int64_t samples = std::min<int64_t>(rows_, 16);
    auto* sums = HostAddress<double>(args.scratch);
    std::fill_n(sums, 2 * channels_, 0.0);
    std::fill_n(estimate, channels_, 0.0F);
    for (int64_t i = 0; i < samples; ++i) {
      // An odd step, lest every sample be the same corner of an image.
      const int64_t row = i * ((rows_ / samples - 1) | 1);
      AddChannelSums(RowsOf(args, row, row + 1), estimate, sums);
    }
    for (int64_t c = 0; c < channels_; ++c)
      estimate[c] = static_cast<float>(sums[c] / static_cast<double>(samples));
  }

  ChannelFactors Forward(const KernelArgs& args) const {
    const float* weight = HostAddress<float>(args.inputs[1]);
    auto* mean = HostAddress<float>(args.outputs[1]);
    auto* variance = HostAddress<float>(args.outputs[2]);
    float* slope = Spare(args, 0);
    EstimateMean(args, mean);
    const double* sums = SumColumns(args, mean);
    const auto count = static_cast<double>(rows_);
    for (int64_t c = 0; c < channels_; ++c) {
      const double offset = sums[c] / count;
      mean[c] = static_cast<float>(mean[c] + offset);
      variance[c] =
          static_cast<float>(std::max(sums[channels_ + c] / count - offset * offset, 0.0));
      slope[c] = static_cast<float>(weight[c] / std::sqrt(variance[c] + epsilon_));
    }
    return {mean, slope, HostAddress<float>(args.inputs[2]), nullptr};
  }

  ChannelFactors Backward(const KernelArgs& args) const {
    const float* weight = HostAddress<float>(args.inputs[2]);
    const float* mean = HostAddress<float>(args.inputs[3]);
    const float* variance = HostAddress<float>(args.inputs[4]);
    const double* sums = SumColumns(args, mean);
    const auto count = static_cast<double>(rows_);
    for (int64_t c = 0; c < channels_; ++c) {
      const double sigma = std::sqrt(variance[c] + epsilon_);
      const double dweight = sums[channels_ + c] / sigma;
      HostAddress<float>(args.outputs[1])[c] = static_cast<float>(dweight);
      HostAddress<float>(args.outputs[2])[c] = static_cast<float>(sums[c]);
      Spare(args, 0)[c] = static_cast<float>(-dweight / sigma / count);
      Spare(args, 1)[c] = static_cast<float>(-sums[c] / count);
      Spare(args, 2)[c] = static_cast<float>(weight[c] / sigma);
    }
    return {mean, Spare(args, 0), Spare(args, 1), Spare(args, 2)};
  }

  double epsilon_;
  bool backward_;
  DType dtype_;
  int64_t channels_;
  int64_t rows_;
  int threads_;
  int64_t parts_;  // Of the rows, each with sums of its own.
};

}  // namespace

void ChooseLayouts(const kernel::BatchNorm& /*op*/, KernelSpec& spec) {
  const auto is_wide_image = [](const TensorDesc& desc) {
    return desc.rank() > 1 && desc.dtype != DType::kBf16;
  };
  if (std::ranges::any_of(spec.inputs, is_wide_image) || is_wide_image(spec.outputs[0]))
    WidenAll(spec);
  for (auto* operands : {&spec.inputs, &spec.outputs}) {
    for (TensorDesc& desc : *operands) {
      if (desc.rank() == 1) Widen(desc);
      (desc.rank() == 4 ? MakeChannelsLast : MakeRowMajor)(desc);
    }
  }
}

std::unique_ptr<Kernel> Prepare(const kernel::BatchNorm& op, const KernelSpec& spec, int threads) {
  return std::make_unique<BatchNormKernel>(op.epsilon, spec, /*backward=*/false, threads);
}

std::unique_ptr<Kernel> Prepare(const kernel::BatchNormGrad& op, const KernelSpec& spec,
                                int threads) {
  return std::make_unique<BatchNormKernel>(op.epsilon, spec, /*backward=*/true, threads);
}

}  // namespace lockstep::cpu
