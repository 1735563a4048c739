#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cpu/simd/attention_head.h"
#include "kernels/cpu/simd/kernels.h"
#include "kernels/cpu/simd/operands.h"
#include "kernels/cpu/simd/parallel_for.h"

namespace lockstep::cpu {
namespace {

using HeadBlocks = std::array<Block, 6>;

HeadBlocks BlocksOfHead(const std::vector<TensorDesc>& tensors, std::span<const Buffer> starts,
                        int64_t head) {
  HeadBlocks blocks;
  for (size_t i = 0; i < tensors.size() && tensors[i].rank() > 2; ++i) {
    const Strides& strides = tensors[i].strides;
    const int64_t heads = tensors[i].shape[1];
    float* first = RowOf(tensors[i], starts[i], head / heads) + head % heads * strides[1];
    blocks[i] = {first, strides[2], strides.size() > 3 ? strides[3] : 1};
  }
  return blocks;
}

// A thread takes whole heads, so no sum is shared.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const kernel::Attention& op, KernelSpec spec, bool backward, int threads)
      : spec_(std::move(spec)),
        backward_(backward),
        head_(op, q().shape[2], k().shape[2], q().shape[3]),
        threads_(ThreadsFor(threads, q().elements() * k().shape[2] / kProductsPerElement)) {
    RequireF32("attention", q());
  }

  int64_t scratch_bytes() const override { return threads_ * ThreadFloats() * SizeOf(DType::kF32); }

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    const int64_t heads = q().shape[0] * q().shape[1];
    ParallelShare(threads_, heads, 1, [&](int64_t begin, int64_t end, int thread) {
      float* space = HostAddress<float>(args.scratch) + thread * ThreadFloats();
      AttentionHead own = head_;
      for (int64_t head = begin; head < end; ++head) {
        const HeadBlocks inputs = BlocksOfHead(spec_.inputs, args.inputs, head);
        const HeadBlocks outputs = BlocksOfHead(spec_.outputs, args.outputs, head);
        const HeadBlocks next =
            BlocksOfHead(spec_.inputs, args.inputs, std::min(head + 1, heads - 1));
        if (const TensorDesc& last = spec_.inputs.back(); last.rank() == 2) {
          own.SetSegments(HostAddress<int32_t>(args.inputs.back()) +
                          head / q().shape[1] * last.strides[0]);
        }
        if (backward_) {
          own.Backward(inputs, outputs, next, space);
        } else {
          own.Forward(inputs, outputs, next, space);
        }
      }
    });
  }

 private:
  // Roughly how many products take as long as one element of an elementwise kernel.
  static constexpr int64_t kProductsPerElement = 4;

  const TensorDesc& q() const { return spec_.inputs[backward_ ? 1 : 0]; }
  const TensorDesc& k() const { return spec_.inputs[backward_ ? 2 : 1]; }
  int64_t ThreadFloats() const {
    return backward_ ? head_.backward_floats() : head_.forward_floats();
  }

  KernelSpec spec_;
  bool backward_;
  AttentionHead head_;
  int threads_;
};

// As B,T,H,D, so that merging the heads needs no copy.
void InterleaveHeads(TensorDesc& tensor) {
  tensor.strides = DenseStrides(tensor.shape, {0, 2, 1, 3});
}

void LayOutSegments(KernelSpec& spec) {
  if (TensorDesc& last = spec.inputs.back(); last.rank() == 2)
    last.strides = RowMajorStrides(last.shape);
}

}  // namespace

void ChooseLayouts(const kernel::Attention& /*op*/, KernelSpec& spec) {
  LayOutSegments(spec);
  InterleaveHeads(spec.outputs[0]);
}

void ChooseLayouts(const kernel::AttentionGrad& /*op*/, KernelSpec& spec) {
  LayOutSegments(spec);
  for (TensorDesc& output : spec.outputs) InterleaveHeads(output);
}

std::unique_ptr<Kernel> Prepare(const kernel::Attention& op, const KernelSpec& spec, int threads) {
  return std::make_unique<AttentionKernel>(op, spec, /*backward=*/false, threads);
}

std::unique_ptr<Kernel> Prepare(const kernel::AttentionGrad& op, const KernelSpec& spec,
                                int threads) {
  return std::make_unique<AttentionKernel>(op, spec, /*backward=*/true, threads);
}

}  // namespace lockstep::cpu
