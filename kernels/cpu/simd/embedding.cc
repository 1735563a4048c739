#include <cstring>

#include "kernels/cpu/simd/block.h"
#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/operands.h"
#include "kernels/cpu/simd/parallel_for.h"
#include "kernels/cpu/simd/routines.h"

namespace lockstep::cpu {
namespace {

class GatherKernel final : public Kernel {
 public:
  GatherKernel(const KernelSpec& spec, int threads)
      : table_(spec.inputs[0]),
        indices_(spec.inputs[1]),
        rows_(spec.outputs[0]),
        threads_(ThreadsFor(threads, rows_.elements())) {}

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    const int64_t bytes = SizeOf(table_.dtype);
    ParallelFor(threads_, rows_.shape[0], [&](int64_t begin, int64_t end, int /*thread*/) {
      int64_t zero = 0;
      for (int64_t row = begin; row < end; ++row) {
        const int64_t index = IndexAt(indices_, args.inputs[1], row);
        Block from = {&zero, 0, 0};
        if (index >= 0 && index < table_.shape[0]) {
          from = {HostAddress(args.inputs[0] + index * table_.strides[0] * bytes), 0,
                  table_.strides[1]};
        }
        const Block to = {HostAddress(args.outputs[0] + row * rows_.strides[0] * bytes), 0,
                          rows_.strides[1]};
        CopyBlock(from, to, 1, rows_.shape[1], bytes);
      }
    });
  }

 private:
  TensorDesc table_;
  TensorDesc indices_;
  TensorDesc rows_;
  int threads_;
};

// Each thread owns a range of the table and reads every index, so additions keep their order.
class ScatterAddKernel final : public Kernel {
 public:
  ScatterAddKernel(const KernelSpec& spec, int threads)
      : rows_(spec.inputs[0]),
        indices_(spec.inputs[1]),
        table_(spec.outputs[0]),
        threads_(ThreadsFor(threads, rows_.elements() + table_.elements())) {}

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    const int64_t width = table_.shape[1];
    if (width == 0) return;
    ParallelFor(threads_, table_.shape[0], [&](int64_t begin, int64_t end, int /*thread*/) {
      std::memset(RowOf(table_, args.outputs[0], begin), 0, (end - begin) * width * sizeof(float));
      for (int64_t row = 0; row < rows_.shape[0]; ++row) {
        const int64_t index = IndexAt(indices_, args.inputs[1], row);
        if (index < begin || index >= end) continue;
        float* total = RowOf(table_, args.outputs[0], index);
        add_({total}, {RowOf(rows_, args.inputs[0], row)}, {total}, total, width);
      }
    });
  }

 private:
  TensorDesc rows_;
  TensorDesc indices_;
  TensorDesc table_;
  int threads_;
  MapFunction add_ = BestRoutines().map(ExprOp::kAdd);
};

}  // namespace

void ChooseLayouts(const kernel::Gather& /*op*/, KernelSpec& /*spec*/) {}

void ChooseLayouts(const kernel::ScatterAdd& /*op*/, KernelSpec& spec) { PackRows(spec.inputs[0]); }

std::unique_ptr<Kernel> Prepare(const kernel::Gather& /*op*/, const KernelSpec& spec, int threads) {
  return std::make_unique<GatherKernel>(spec, threads);
}

std::unique_ptr<Kernel> Prepare(const kernel::ScatterAdd& /*op*/, const KernelSpec& spec,
                                int threads) {
  RequireF32("scatter-add", spec.inputs[0]);
  return std::make_unique<ScatterAddKernel>(spec, threads);
}

}  // namespace lockstep::cpu
