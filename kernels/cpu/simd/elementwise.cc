#include <vector>

#include "kernels/cpu/simd/evaluator.h"
#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/parallel_for.h"

namespace lockstep::cpu {
namespace {

Tiling TileInOutputOrder(const KernelSpec& spec) {
  std::vector<TensorDesc> operands = spec.inputs;
  operands.insert(operands.end(), spec.outputs.begin(), spec.outputs.end());
  return Tiling(NestLoops(operands, spec.outputs[0].AxisOrder()));
}

std::vector<DType> TypesOf(const std::vector<TensorDesc>& tensors) {
  std::vector<DType> types;
  types.reserve(tensors.size());
  for (const TensorDesc& tensor : tensors) types.push_back(tensor.dtype);
  return types;
}

class ElementwiseKernel final : public Kernel {
 public:
  ElementwiseKernel(const Expr& expr, const KernelSpec& spec, int threads)
      : first_output_(spec.inputs.size()),
        output_types_(TypesOf(spec.outputs)),
        program_(CompileProgram(expr, spec.inputs, output_types_)),
        tiling_(TileInOutputOrder(spec)),
        threads_(ThreadsFor(threads, spec.outputs[0].elements())) {}

  int64_t scratch_bytes() const override { return threads_ * Evaluator::ScratchBytes(program_); }

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    ParallelFor(threads_, tiling_.count(), [&](int64_t begin, int64_t end, int thread) {
      Evaluator evaluator(program_, tiling_, args, thread);
      tiling_.ForEach(begin, end, [&](const Tile& tile) { RunTile(evaluator, tile, args); });
    });
  }

 private:
  Block Output(size_t index, const Tile& tile, const KernelArgs& args) const {
    return tiling_.Locate(tile, first_output_ + index, args.outputs[index],
                          SizeOf(output_types_[index]));
  }

  void RunTile(Evaluator& evaluator, const Tile& tile, const KernelArgs& args) const {
    for (size_t i = 0; i < output_types_.size(); ++i) {
      if (tiling_.IsPacked(first_output_ + i)) evaluator.Offer(i, Output(i, tile, args).data);
    }
    evaluator.Run(tile);
    for (size_t i = 0; i < output_types_.size(); ++i) {
      const Block output = Output(i, tile, args);
      if (evaluator.result(i) == output.data) continue;
      CopyBlock({evaluator.result(i), tile.columns}, output, tile.rows, tile.columns,
                SizeOf(output_types_[i]));
    }
  }

  size_t first_output_;  // Among the tiling's operands.
  std::vector<DType> output_types_;
  Program program_;
  Tiling tiling_;
  int threads_;
};

}  // namespace

void ChooseLayouts(const kernel::Elementwise& /*op*/, KernelSpec& spec) {
  const Axes order = LeadingAxisOrder(spec.inputs, spec.outputs[0].rank());
  for (TensorDesc& output : spec.outputs) output.strides = DenseStrides(output.shape, order);
}

std::unique_ptr<Kernel> Prepare(const kernel::Elementwise& op, const KernelSpec& spec,
                                int threads) {
  return std::make_unique<ElementwiseKernel>(op.expr, spec, threads);
}

}  // namespace lockstep::cpu
