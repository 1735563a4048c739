#include <cmath>

#include "kernels/base/bfloat16.h"
#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/parallel_for.h"
#include "kernels/cpu/simd/tiling.h"
#include "kernels/host_device.h"

namespace lockstep::cpu {
namespace {

template <typename T>
int64_t FirstMaximum(const void* data, int64_t count, int64_t stride) {
  if (count == 0) return 0;
  const T* values = static_cast<const T*>(data);
  int64_t best = 0;
  T largest = values[0];
  for (int64_t i = 0; i < count; ++i) {
    const T value = values[i * stride];
    if (value <= largest) continue;
    if (std::isnan(static_cast<double>(value))) return i;
    best = i;
    largest = value;
  }
  return best;
}

using Search = int64_t (*)(const void* data, int64_t count, int64_t stride);

Search SearchFor(DType dtype) {
  switch (dtype) {
    case DType::kBool:
    case DType::kU8:
      return FirstMaximum<uint8_t>;
    case DType::kI32:
      return FirstMaximum<int32_t>;
    case DType::kI64:
      return FirstMaximum<int64_t>;
    case DType::kBf16:
      return FirstMaximum<BFloat16>;
    case DType::kF32:
      return FirstMaximum<float>;
    case DType::kF64:
      break;
  }
  return FirstMaximum<double>;
}

class ArgMaxKernel final : public Kernel {
 public:
  ArgMaxKernel(int axis, const TensorDesc& x, const TensorDesc& y, int threads)
      : search_(SearchFor(x.dtype)),
        element_bytes_(SizeOf(x.dtype)),
        count_(x.shape[axis]),
        stride_(x.strides[axis]),
        // A tile is a single output.
        tiling_(NestLoops({{x.dtype, y.shape, x.strides}, y}, x.AxisOrder()), 1, 1),
        threads_(ThreadsFor(threads, x.elements())) {}

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    ParallelFor(threads_, tiling_.count(), [&](int64_t begin, int64_t end, int /*thread*/) {
      tiling_.ForEach(begin, end, [&](const Tile& tile) {
        HostAddress<int64_t>(args.outputs[0])[tiling_.Offset(tile, 1)] =
            search_(tiling_.Locate(tile, 0, args.inputs[0], element_bytes_).data, count_, stride_);
      });
    });
  }

 private:
  Search search_;
  int64_t element_bytes_;
  int64_t count_;
  int64_t stride_;
  Tiling tiling_;
  int threads_;
};

}  // namespace

void ChooseLayouts(const kernel::ArgMax& /*op*/, KernelSpec& /*spec*/) {}

std::unique_ptr<Kernel> Prepare(const kernel::ArgMax& op, const KernelSpec& spec, int threads) {
  return std::make_unique<ArgMaxKernel>(op.axis, spec.inputs[0], spec.outputs[0], threads);
}

}  // namespace lockstep::cpu
