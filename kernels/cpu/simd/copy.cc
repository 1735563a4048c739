#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/parallel_for.h"
#include "kernels/cpu/simd/tiling.h"

namespace lockstep::cpu {
namespace {

// Columns run along the target's memory. If the source's runs another way, that way becomes the
// rows of a square tile, so that both use every cache line that they touch.
Tiling TileCopy(const TensorDesc& from, const TensorDesc& to) {
  constexpr int64_t kRun = 4096;
  constexpr int64_t kSquareSide = 32;
  std::vector<Loop> loops = NestLoops({from, to}, to.AxisOrder());
  const auto columns = loops.end() - 1;
  const auto along_source =
      std::find_if(loops.begin(), columns, [](const Loop& loop) { return loop.strides[0] == 1; });
  if (along_source == columns || columns->strides[0] <= 1) {
    return Tiling(std::move(loops), kRun, kRun);
  }
  std::rotate(along_source, along_source + 1, columns);
  return Tiling(std::move(loops), kSquareSide * kSquareSide, kSquareSide);
}

class CopyKernel final : public Kernel {
 public:
  CopyKernel(int axis, const KernelSpec& spec, int threads)
      : element_bytes_(SizeOf(spec.outputs[0].dtype)) {
    const TensorDesc& output = spec.outputs[0];
    int64_t offset = 0;
    for (const TensorDesc& input : spec.inputs) {
      pieces_.push_back({TileCopy(input, {output.dtype, input.shape, output.strides}), offset,
                         ThreadsFor(threads, input.elements())});
      if (spec.inputs.size() > 1)
        offset += input.shape[axis] * output.strides[axis] * element_bytes_;
    }
  }

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    for (size_t i = 0; i < pieces_.size(); ++i) {
      CopyPiece(pieces_[i], args.inputs[i], args.outputs[0] + pieces_[i].offset);
    }
  }

 private:
  struct Piece {
    Tiling tiling;
    int64_t offset;  // In the output, in bytes.
    int threads;
  };

  void CopyPiece(const Piece& piece, Buffer from, Buffer to) const {
    const Tiling& tiling = piece.tiling;
    ParallelFor(piece.threads, tiling.count(), [&](int64_t begin, int64_t end, int /*thread*/) {
      tiling.ForEach(begin, end, [&](const Tile& tile) {
        CopyBlock(tiling.Locate(tile, 0, from, element_bytes_),
                  tiling.Locate(tile, 1, to, element_bytes_), tile.rows, tile.columns,
                  element_bytes_);
      });
    });
  }

  int64_t element_bytes_;
  std::vector<Piece> pieces_;  // One for each input.
};

}  // namespace

void ChooseLayouts(const kernel::Copy& /*op*/, KernelSpec& spec) {
  TensorDesc& output = spec.outputs[0];
  output.strides = DenseStrides(output.shape, LeadingAxisOrder(spec.inputs, output.rank()));
}

std::unique_ptr<Kernel> Prepare(const kernel::Copy& op, const KernelSpec& spec, int threads) {
  return std::make_unique<CopyKernel>(op.axis, spec, threads);
}

}  // namespace lockstep::cpu
