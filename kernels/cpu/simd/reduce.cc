#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/simd/evaluator.h"
#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/parallel_for.h"
#include "kernels/host_device.h"

namespace lockstep::cpu {
namespace {

// The output comes last, with zero strides along the reduced axes.
Tiling TileInInputOrder(const KernelSpec& spec) {
  std::vector<TensorDesc> operands = spec.inputs;
  operands.push_back(spec.outputs[0].BroadcastTo(spec.inputs[0].shape));
  return Tiling(NestLoops(operands, LeadingAxisOrder(spec.inputs, spec.outputs[0].rank())));
}

// The tiles that feed the same outputs form a group, whose totals stay in L1. When groups are few,
// each is cut into parts that are folded apart and then in order. The cuts depend on the shape
// alone, so the result does not depend on the number of threads.
class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const kernel::Reduce& op, const KernelSpec& spec, int threads)
      : reduction_(op.reduction),
        output_(spec.inputs.size()),
        output_type_(spec.outputs[0].dtype),
        lane_type_(LaneType(op.expr.code[op.expr.results[0]].dtype)),
        program_(CompileProgram(op.expr, spec.inputs, {lane_type_}, kTileElements)),
        tiling_(TileInInputOrder(spec)),
        keeps_rows_(tiling_.row_stride(output_) != 0),
        keeps_columns_(tiling_.column_stride(output_) != 0),
        fold_(BestRoutines().fold(reduction_, /*along_rows=*/!keeps_columns_)),
        width_((keeps_rows_ ? tiling_.rows() : 1) * (keeps_columns_ ? tiling_.columns() : 1)),
        group_tiles_(tiling_.GroupBy(output_)),
        groups_(tiling_.count() / group_tiles_),
        parts_(std::clamp<int64_t>(std::min(kMostParts / groups_, group_tiles_ / kLeastPartTiles),
                                   1, op.rows_apart ? 1 : kMostParts)),
        threads_(ThreadsFor(threads, spec.inputs[0].elements())) {}

  int64_t scratch_bytes() const override {
    return EvaluatorBytes() + (parts_ > 1 ? groups_ * parts_ * width_ * SizeOf(DType::kF64) : 0);
  }

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    auto* partials = HostAddress<double>(args.scratch + EvaluatorBytes());
    ParallelShare(threads_, groups_ * parts_, 1, [&](int64_t begin, int64_t end, int thread) {
      Evaluator evaluator(program_, tiling_, args, thread);
      alignas(kBufferAlignment) std::array<double, kTileElements> totals{};
      for (int64_t part = begin; part < end; ++part) {
        FoldPart(evaluator, part, totals.data());
        if (parts_ == 1) {
          Store(part, totals.data(), args);
        } else {
          std::copy_n(totals.data(), width_, partials + part * width_);
        }
      }
    });
    if (parts_ == 1) return;
    for (int64_t group = 0; group < groups_; ++group) {
      double* totals = partials + group * parts_ * width_;
      for (int64_t part = 1; part < parts_; ++part) {
        const double* more = totals + part * width_;
        for (int64_t i = 0; i < width_; ++i) totals[i] = Fold(reduction_, totals[i], more[i]);
      }
      Store(group, totals, args);
    }
  }

 private:
  static constexpr int64_t kMostParts = 64;
  static constexpr int64_t kLeastPartTiles = 32;

  int64_t EvaluatorBytes() const { return threads_ * Evaluator::ScratchBytes(program_); }

  // How far apart the totals of two rows of a tile are.
  int64_t RowStep(const Tile& tile) const {
    if (!keeps_rows_) return 0;
    return keeps_columns_ ? tile.columns : 1;
  }

  void FoldPart(Evaluator& evaluator, int64_t part, double* totals) const {
    std::fill_n(totals, width_, IdentityOf(reduction_));
    const int64_t begin = part * group_tiles_ / parts_;
    const int64_t end = (part + 1) * group_tiles_ / parts_;
    tiling_.ForEach(begin, end, [&](const Tile& tile) {
      evaluator.Run(tile);
      FoldTile(tile, evaluator.result(0), totals);
    });
  }

  void FoldTile(const Tile& tile, const void* values, double* totals) const {
    if (lane_type_ == DType::kF32) {
      fold_(static_cast<const float*>(values), tile.rows, tile.columns, totals, RowStep(tile));
      return;
    }
    for (int64_t row = 0; row < tile.rows; ++row, totals += RowStep(tile)) {
      for (int64_t column = 0; column < tile.columns; ++column) {
        const int64_t i = keeps_columns_ ? column : 0;
        totals[i] = Fold(reduction_, totals[i],
                         LoadElement(lane_type_, values, row * tile.columns + column));
      }
    }
  }

  void Store(int64_t group, const double* totals, const KernelArgs& args) const {
    const Tile tile = tiling_.At(group * group_tiles_);
    const Block out = tiling_.Locate(tile, output_, args.outputs[0], SizeOf(output_type_));
    for (int64_t row = 0; row < (keeps_rows_ ? tile.rows : 1); ++row) {
      for (int64_t column = 0; column < (keeps_columns_ ? tile.columns : 1); ++column, ++totals) {
        const int64_t offset = row * out.row_stride + column * out.column_stride;
        if (output_type_ == DType::kF32) {
          static_cast<float*>(out.data)[offset] = static_cast<float>(*totals);
        } else {
          StoreElement(output_type_, out.data, offset, *totals);
        }
      }
    }
  }

  kernel::Reduction reduction_;
  size_t output_;  // Among the tiling's operands.
  DType output_type_;
  DType lane_type_;
  Program program_;
  Tiling tiling_;
  bool keeps_rows_;
  bool keeps_columns_;
  FoldFunction fold_;
  int64_t width_;  // The most outputs that a group has.
  int64_t group_tiles_;
  int64_t groups_;
  int64_t parts_;  // Of each group.
  int threads_;
};

}  // namespace

void ChooseLayouts(const kernel::Reduce& /*op*/, KernelSpec& /*spec*/) {}

std::unique_ptr<Kernel> Prepare(const kernel::Reduce& op, const KernelSpec& spec, int threads) {
  if (spec.inputs[0].elements() > 0) return std::make_unique<ReduceKernel>(op, spec, threads);
  const DType dtype = spec.outputs[0].dtype;
  kernel::Elementwise fill;
  // A cast would turn minus infinity into true.
  fill.expr.results = {
      fill.expr.Constant(dtype == DType::kBool ? 0 : IdentityOf(op.reduction), dtype)};
  return Prepare(fill, {fill, {}, spec.outputs}, threads);
}

}  // namespace lockstep::cpu
