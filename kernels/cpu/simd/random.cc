#include <array>

#include "kernels/base/philox.h"
#include "kernels/base/rounding.h"
#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/operands.h"
#include "kernels/cpu/simd/parallel_for.h"
#include "kernels/cpu/simd/routines.h"
#include "kernels/cpu/simd/tiling.h"

namespace lockstep::cpu {
namespace {

// The elements' numbers are tiled as if they were a second tensor.
Tiling TileInNumberOrder(const kernel::Random& op, const TensorDesc& output) {
  const TensorDesc numbers = {DType::kI64, output.shape, op.strides};
  return Tiling(NestLoops({output, numbers}, numbers.AxisOrder()));
}

class RandomKernel final : public Kernel {
 public:
  RandomKernel(const kernel::Random& op, const KernelSpec& spec, int threads)
      : op_(op),
        key_(spec.inputs[0]),
        dtype_(spec.outputs[0].dtype),
        tiling_(TileInNumberOrder(op, spec.outputs[0])),
        threads_(ThreadsFor(threads, spec.outputs[0].elements())) {}

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    const auto key = [&](int64_t i) {
      return static_cast<uint64_t>(IndexAt(key_, args.inputs[0], i));
    };
    const PhiloxStream stream = {key(0), static_cast<uint32_t>(key(1)), op_.stream};
    const uint64_t first = (op_.strides.empty() ? 0 : key(2) * op_.strides[0]) + op_.offset;
    const int64_t bytes = SizeOf(dtype_);
    ParallelFor(threads_, tiling_.count(), [&](int64_t begin, int64_t end, int /*thread*/) {
      Draws draws{};
      tiling_.ForEach(begin, end, [&](const Tile& tile) {
        for (int64_t row = 0; row < tile.rows; ++row) {
          const uint64_t number = first + tiling_.Offset(tile, 1) + row * tiling_.row_stride(1);
          const Buffer start = args.outputs[0] + row * tiling_.row_stride(0) * bytes;
          FillRow(stream, number, tile.columns, draws, tiling_.Locate(tile, 0, start, bytes));
        }
      });
    });
  }

 private:
  // A row may start in the middle of a block.
  using Draws = std::array<float, 4 + kTileElements + kUniformLanes>;

  void FillRow(PhiloxStream stream, uint64_t number, int64_t count, Draws& draws, Block out) const {
    if (dtype_ == DType::kF32 && tiling_.column_stride(1) == 1) {
      const auto skipped = static_cast<int64_t>(number % 4);
      BestRoutines().random(stream, number / 4, DivideUp(skipped + count, 4), draws.data());
      CopyBlock({draws.data() + skipped}, out, 1, count, sizeof(float));
      return;
    }
    for (int64_t i = 0; i < count; ++i, number += tiling_.column_stride(1)) {
      const uint32_t bits = Philox(stream.seed, number / 4, stream.step, stream.stream)[number % 4];
      StoreElement(dtype_, out.data, i * out.column_stride, UnitFloat(bits));
    }
  }

  kernel::Random op_;
  TensorDesc key_;
  DType dtype_;
  Tiling tiling_;
  int threads_;
};

}  // namespace

void ChooseLayouts(const kernel::Random& /*op*/, KernelSpec& /*spec*/) {}

std::unique_ptr<Kernel> Prepare(const kernel::Random& op, const KernelSpec& spec, int threads) {
  return std::make_unique<RandomKernel>(op, spec, threads);
}

}  // namespace lockstep::cpu
