#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/simd/evaluator.h"
#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/parallel_for.h"
#include "kernels/host_device.h"

namespace lockstep::cpu {
namespace {

Tiling TileInOutputOrder(const KernelSpec& spec, int64_t elements) {
  std::vector<TensorDesc> operands = spec.inputs;
  operands.insert(operands.end(), spec.outputs.begin(), spec.outputs.end());
  return Tiling(NestLoops(operands, spec.outputs[0].AxisOrder()), elements, elements);
}

std::vector<DType> TypesOf(const std::vector<TensorDesc>& tensors) {
  std::vector<DType> types;
  types.reserve(tensors.size());
  for (const TensorDesc& tensor : tensors) types.push_back(tensor.dtype);
  return types;
}

// Enough to repay setting an evaluator up.
int64_t TilesPerGrain(const Tiling& tiling) {
  constexpr int64_t kGrainElements = 8192;
  return std::max<int64_t>(1, kGrainElements / (tiling.rows() * tiling.columns()));
}

class ElementwiseKernel final : public Kernel {
 public:
  ElementwiseKernel(const Expr& expr, const KernelSpec& spec, int threads)
      : first_output_(spec.inputs.size()),
        output_types_(TypesOf(spec.outputs)),
        program_(CompileProgram(expr, spec.inputs, output_types_, 4 * kTileElements)),
        tiling_(TileInOutputOrder(spec, program_.tile_elements)),
        threads_(ThreadsFor(threads, spec.outputs[0].elements())) {
    for (size_t i = 0; i < output_types_.size(); ++i)
      sinks_.push_back({SizeOf(output_types_[i]), tiling_.IsPacked(first_output_ + i)});
  }

  int64_t scratch_bytes() const override { return threads_ * Evaluator::ScratchBytes(program_); }

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    ParallelShare(threads_, tiling_.count(), TilesPerGrain(tiling_),
                  [&](int64_t begin, int64_t end, int thread) {
                    Evaluator evaluator(program_, tiling_, args, thread);
                    tiling_.ForEach(begin, end,
                                    [&](const Tile& tile) { RunTile(evaluator, tile, args); });
                  });
  }

 private:
  struct Sink {
    int64_t element_bytes;
    bool is_packed;
  };

  Block Output(size_t index, const Tile& tile, const KernelArgs& args) const {
    return tiling_.Locate(tile, first_output_ + index, args.outputs[index],
                          sinks_[index].element_bytes);
  }

  void RunTile(Evaluator& evaluator, const Tile& tile, const KernelArgs& args) const {
    for (size_t i = 0; i < sinks_.size(); ++i) {
      if (sinks_[i].is_packed) evaluator.Offer(i, Output(i, tile, args).data);
    }
    evaluator.Run(tile);
    for (size_t i = 0; i < sinks_.size(); ++i) {
      const Block output = Output(i, tile, args);
      if (evaluator.result(i) == output.data) continue;
      CopyBlock({evaluator.result(i), tile.columns}, output, tile.rows, tile.columns,
                sinks_[i].element_bytes);
    }
  }

  size_t first_output_;  // Among the tiling's operands.
  std::vector<DType> output_types_;
  Program program_;
  Tiling tiling_;
  int threads_;
  std::vector<Sink> sinks_;  // By output.
};

// Between f32 and bf16, from one row straight to the other.
class RowCastKernel final : public Kernel {
 public:
  RowCastKernel(const KernelSpec& spec, Tiling tiling, int threads)
      : from_bytes_(SizeOf(spec.inputs[0].dtype)),
        to_bytes_(SizeOf(spec.outputs[0].dtype)),
        cast_(from_bytes_ < to_bytes_ ? BestRoutines().bf16_to_floats
                                      : BestRoutines().floats_to_bf16),
        tiling_(std::move(tiling)),
        threads_(ThreadsFor(threads, spec.outputs[0].elements())) {}

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    ParallelShare(threads_, tiling_.count(), TilesPerGrain(tiling_),
                  [&](int64_t begin, int64_t end, int /*thread*/) {
                    tiling_.ForEach(begin, end, [&](const Tile& tile) { RunTile(tile, args); });
                  });
  }

 private:
  void RunTile(const Tile& tile, const KernelArgs& args) const {
    std::byte* from = HostAddress(args.inputs[0] + tiling_.Offset(tile, 0) * from_bytes_);
    std::byte* to = HostAddress(args.outputs[0] + tiling_.Offset(tile, 1) * to_bytes_);
    const int64_t from_pitch = tiling_.row_stride(0) * from_bytes_;
    const int64_t to_pitch = tiling_.row_stride(1) * to_bytes_;
    for (int64_t row = 0; row < tile.rows; ++row)
      cast_({from + row * from_pitch}, {}, {}, to + row * to_pitch, tile.columns);
  }

  int64_t from_bytes_;
  int64_t to_bytes_;
  MapFunction cast_;
  Tiling tiling_;
  int threads_;
};

bool OnlyChangesPrecision(const Expr& expr, const KernelSpec& spec) {
  if (spec.inputs.size() != 1 || spec.outputs.size() != 1) return false;
  const DType from = spec.inputs[0].dtype;
  const DType to = spec.outputs[0].dtype;
  return std::minmax(from, to) == std::minmax(DType::kBf16, DType::kF32) && expr.code.size() == 2 &&
         expr.code[0].op == ExprOp::kInput && expr.code[expr.results[0]].op == ExprOp::kCast;
}

}  // namespace

void ChooseLayouts(const kernel::Elementwise& /*op*/, KernelSpec& spec) {
  const Axes order = LeadingAxisOrder(spec.inputs, spec.outputs[0].rank());
  for (TensorDesc& output : spec.outputs) output.strides = DenseStrides(output.shape, order);
}

std::unique_ptr<Kernel> Prepare(const kernel::Elementwise& op, const KernelSpec& spec,
                                int threads) {
  if (OnlyChangesPrecision(op.expr, spec)) {
    Tiling tiling = TileInOutputOrder(spec, 16 * kTileElements);
    if (tiling.column_stride(0) == 1 && tiling.column_stride(1) == 1)
      return std::make_unique<RowCastKernel>(spec, std::move(tiling), threads);
  }
  return std::make_unique<ElementwiseKernel>(op.expr, spec, threads);
}

}  // namespace lockstep::cpu
