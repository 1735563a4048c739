#include "python/src/double_kernels.h"

#include <algorithm>

#include "kernels/host_device.h"
#include "kernels/layouts.h"
#include "kernels/reference/reference_device.h"

namespace lockstep::python {
namespace {

bool IsPlainProduct(const KernelSpec& spec) {
  return kernel::IsAnyOf<kernel::Matmul>(spec.op) && spec.inputs.size() == 2;
}

// For row-major operands. The reference device is a hundred times slower at this.
class DoubleProduct final : public Kernel {
 public:
  explicit DoubleProduct(const KernelSpec& spec)
      : batch_(NumElements(Shape(spec.inputs[0].shape.begin(), spec.inputs[0].shape.end() - 2))),
        rows_(spec.inputs[0].shape.end()[-2]),
        depth_(spec.inputs[0].shape.back()),
        columns_(spec.inputs[1].shape.back()) {}

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    for (int64_t row = 0; columns_ > 0 && row < batch_ * rows_; ++row) {
      const double* a = HostAddress<double>(args.inputs[0]) + row * depth_;
      const double* b = HostAddress<double>(args.inputs[1]) + row / rows_ * depth_ * columns_;
      double* y = HostAddress<double>(args.outputs[0]) + row * columns_;
      std::fill_n(y, columns_, 0.0);
      for (int64_t k = 0; k < depth_; ++k, b += columns_) {
        const double factor = a[k];
#pragma omp simd
        for (int64_t column = 0; column < columns_; ++column) y[column] += factor * b[column];
      }
    }
  }

 private:
  int64_t batch_;
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
};

}  // namespace

bool NeedsDoubleKernel(const KernelSpec& spec) {
  return kernel::MixesFloats(spec.op) && !kernel::IsAnyOf<kernel::ArgMax>(spec.op) &&
         spec.inputs[0].dtype == DType::kF64;
}

void ChooseDoubleLayouts(KernelSpec& spec) {
  if (IsPlainProduct(spec)) std::ranges::for_each(spec.inputs, MakeRowMajor);
}

std::unique_ptr<Kernel> PrepareDoubleKernel(const KernelSpec& spec) {
  if (IsPlainProduct(spec)) return std::make_unique<DoubleProduct>(spec);
  static Device* const reference = MakeReferenceDevice().release();
  return reference->Prepare(spec);
}

}  // namespace lockstep::python
