#include "python/src/plain_kernels.h"

#include <algorithm>

#include "kernels/host_device.h"
#include "kernels/layouts.h"
#include "kernels/reference/reference_device.h"

namespace lockstep::python {
namespace {

bool IsPlainProduct(const KernelSpec& spec) {
  return kernel::IsAnyOf<kernel::Matmul>(spec.op) && spec.inputs.size() == 2;
}

bool IsTinyProduct(const KernelSpec& spec) {
  constexpr int64_t kMostTerms = 1024;
  return IsPlainProduct(spec) && spec.inputs[0].dtype == DType::kF32 &&
         spec.outputs[0].rank() == 2 &&
         spec.outputs[0].elements() <= kMostTerms / std::max<int64_t>(spec.inputs[0].shape[1], 1);
}

// A stack of matrices must be row-major. The reference device is a hundred times slower at this.
template <typename T>
class PlainProduct final : public Kernel {
 public:
  explicit PlainProduct(const KernelSpec& spec)
      : a_(spec.inputs[0]), b_(spec.inputs[1]), count_(spec.outputs[0].elements()) {}

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    const int64_t rows = a_.shape.end()[-2];
    const int64_t depth = a_.shape.back();
    const int64_t columns = b_.shape.back();
    const int64_t b_step = b_.strides.back();
    T* y = HostAddress<T>(args.outputs[0]);
    std::fill_n(y, count_, T{0});
    for (int64_t row = 0; row * columns < count_; ++row, y += columns) {
      const int64_t matrix = row < rows ? 0 : row / rows;
      const T* a = HostAddress<T>(args.inputs[0]) + matrix * rows * depth +
                   (row - matrix * rows) * a_.strides.end()[-2];
      const T* b = HostAddress<T>(args.inputs[1]) + matrix * depth * columns;
      for (int64_t k = 0; k < depth; ++k, b += b_.strides.end()[-2]) {
        const T factor = a[k * a_.strides.back()];
        if (b_step == 1) {
#pragma omp simd
          for (int64_t column = 0; column < columns; ++column) y[column] += factor * b[column];
        } else {
          for (int64_t column = 0; column < columns; ++column)
            y[column] += factor * b[column * b_step];
        }
      }
    }
  }

 private:
  TensorDesc a_;
  TensorDesc b_;
  int64_t count_;
};

}  // namespace

bool SuitsPlainKernel(const KernelSpec& spec) {
  if (!kernel::MixesFloats(spec.op) || kernel::IsAnyOf<kernel::ArgMax>(spec.op)) return false;
  return spec.inputs[0].dtype == DType::kF64 || IsTinyProduct(spec);
}

void ChoosePlainLayouts(KernelSpec& spec) {
  if (IsPlainProduct(spec) && !IsTinyProduct(spec))
    std::ranges::for_each(spec.inputs, MakeRowMajor);
}

std::unique_ptr<Kernel> PreparePlainKernel(const KernelSpec& spec) {
  if (spec.inputs[0].dtype == DType::kF32) return std::make_unique<PlainProduct<float>>(spec);
  if (IsPlainProduct(spec)) return std::make_unique<PlainProduct<double>>(spec);
  static Device* const reference = MakeReferenceDevice().release();
  return reference->Prepare(spec);
}

}  // namespace lockstep::python
