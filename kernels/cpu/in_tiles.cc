#include "kernels/cpu/in_tiles.h"

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/base/rounding.h"
#include "kernels/cpu/simd/operands.h"
#include "kernels/cpu/simd/parallel_for.h"

namespace lockstep::cpu {
namespace {

// The rows or the columns of the result, in runs of which only the last may be shorter.
struct Runs {
  int64_t extent = 0;
  int64_t length = extent;

  int64_t count() const { return DivideUp(extent, length); }
  bool IsShort(int64_t run) const { return (run + 1) * length > extent; }
  int64_t Length(bool is_short) const { return is_short ? extent % length : length; }
  void Halve() { length = RoundUp((length + 1) / 2, kBufferAlignment / SizeOf(DType::kF32)); }
};

// Each tile reads its rows of a and its columns of b anew, so large, square tiles waste the least.
// But many threads need many tiles. So tiles shrink as they become few.
std::array<Runs, 2> ChooseTiles(const Shape& result) {
  constexpr int64_t kMostTiles = 128;
  constexpr int64_t kLeastSide = 64;
  constexpr int64_t kAreaForEachTile = 96 * 96;
  Runs rows = {result[0]};
  Runs columns = {result[1]};
  while (true) {
    const int64_t tiles = rows.count() * columns.count();
    Runs& longer = rows.length >= columns.length ? rows : columns;
    if (2 * tiles > kMostTiles || longer.length < 2 * kLeastSide ||
        rows.length * columns.length < std::min<int64_t>(tiles, 16) * kAreaForEachTile) {
      return {rows, columns};
    }
    longer.Halve();
  }
}

class ProductInTiles final : public Kernel {
 public:
  ProductInTiles(KernelSpec spec, int threads, const PlainKernels& plain)
      : spec_(std::move(spec)), sides_(ChooseTiles(spec_.outputs[0].shape)) {
    constexpr int64_t kProductsPerElement = 8;
    threads_ = ThreadsFor(
        threads, spec_.outputs[0].elements() * spec_.inputs[0].shape[1] / kProductsPerElement);
    // A library's kernel keeps its operands' addresses, so each thread needs its own.
    kernels_.resize(std::min<int64_t>(threads_, tiles()));
    for (auto& own : kernels_) {
      for (int64_t tile = 0; tile < tiles(); ++tile) {
        std::unique_ptr<Kernel>& kernel = own[ShapeNumberOf(tile)];
        if (kernel) continue;
        kernel = plain.prepare(SpecOf(tile), 1);
        tile_bytes_ = std::max(tile_bytes_, RoundUp(kernel->scratch_bytes(), kBufferAlignment));
      }
    }
  }

  int64_t scratch_bytes() const override { return std::ssize(kernels_) * tile_bytes_; }

  void Enqueue(Stream& stream, const KernelArgs& args) override {
    ParallelShare(threads_, tiles(), 1, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t tile = begin; tile < end; ++tile) {
        const int64_t row = RunOf(tile, 0) * sides_[0].length;
        const int64_t column = RunOf(tile, 1) * sides_[1].length;
        std::array inputs = {At(args.inputs[0], spec_.inputs[0], row, 0),
                             At(args.inputs[1], spec_.inputs[1], 0, column), Buffer()};
        if (args.inputs.size() > 2) inputs[2] = At(args.inputs[2], spec_.inputs[2], row, column);
        const Buffer output = At(args.outputs[0], spec_.outputs[0], row, column);
        kernels_[thread][ShapeNumberOf(tile)]->Enqueue(stream,
                                                       {std::span(inputs).first(args.inputs.size()),
                                                        {&output, 1},
                                                        args.scratch + thread * tile_bytes_});
      }
    });
  }

 private:
  static Buffer At(Buffer first, const TensorDesc& matrix, int64_t row, int64_t column) {
    return first + (row * matrix.strides[0] + column * matrix.strides[1]) * SizeOf(matrix.dtype);
  }

  int64_t tiles() const { return sides_[0].count() * sides_[1].count(); }
  int64_t RunOf(int64_t tile, int axis) const {
    return axis == 0 ? tile / sides_[1].count() : tile % sides_[1].count();
  }
  bool IsShort(int64_t tile, int axis) const { return sides_[axis].IsShort(RunOf(tile, axis)); }
  size_t ShapeNumberOf(int64_t tile) const {
    return (IsShort(tile, 0) ? 2 : 0) + (IsShort(tile, 1) ? 1 : 0);
  }

  KernelSpec SpecOf(int64_t tile) const {
    KernelSpec part = {spec_.op, spec_.inputs, spec_.outputs};
    const Shape shape = {sides_[0].Length(IsShort(tile, 0)), sides_[1].Length(IsShort(tile, 1))};
    part.inputs[0].shape[0] = shape[0];
    part.inputs[1].shape[1] = shape[1];
    if (part.inputs.size() > 2) part.inputs[2].shape = shape;
    part.outputs[0].shape = shape;
    return part;
  }

  KernelSpec spec_;
  std::array<Runs, 2> sides_;
  int threads_ = 1;
  int64_t tile_bytes_ = 0;
  std::vector<std::array<std::unique_ptr<Kernel>, 4>> kernels_;  // By thread and shape.
};

}  // namespace

std::unique_ptr<Kernel> PrepareProductInTiles(const KernelSpec& spec, int threads,
                                              const PlainKernels& plain) {
  return std::make_unique<ProductInTiles>(spec, threads, plain);
}

}  // namespace lockstep::cpu
