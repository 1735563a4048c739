#include "kernels/cpu/direct/max_pool.h"
#include "kernels/cpu/onednn/kernels.h"
#include "kernels/cpu/onednn/layouts.h"
#include "kernels/cpu/onednn/sequence.h"

// oneDNN's maximum drops NaN, and its gradient needs a workspace from the forward pass, so it does
// only averages.
namespace lockstep::cpu {
namespace {

struct AveragePool {
  AveragePool(const kernel::Pool& op, const Shape& x_shape, const Shape& y_shape)
      : x(ChannelsInnermost(x_shape)),
        y(ChannelsInnermost(y_shape)),
        size(op.size.begin(), op.size.end()),
        stride(op.window.stride.begin(), op.window.stride.end()),
        padding(op.window.padding.begin(), op.window.padding.end()) {}

  dnnl::pooling_forward::primitive_desc Forward() const {
    return {Sequence::Engine(),
            dnnl::prop_kind::forward_training,
            kAlgorithm,
            x,
            y,
            stride,
            size,
            dilation,
            padding,
            padding,
            Sequence::Attributes()};
  }
  dnnl::pooling_backward::primitive_desc Gradient() const {
    return {Sequence::Engine(),
            kAlgorithm,
            x,
            y,
            stride,
            size,
            dilation,
            padding,
            padding,
            Forward(),
            Sequence::Attributes()};
  }

  static constexpr auto kAlgorithm = dnnl::algorithm::pooling_avg_include_padding;
  dnnl::memory::desc x, y;
  dnnl::memory::dims size, stride, padding, dilation = {0, 0};
};

}  // namespace

void ChooseLayouts(const kernel::Pool& /*op*/, KernelSpec& spec) { MakeChannelsInnermost(spec); }

std::unique_ptr<Kernel> Prepare(const kernel::Pool& op, const KernelSpec& spec, int threads) {
  const Shape& x = spec.inputs[0].shape;
  const Shape& y = spec.outputs[0].shape;
  threads = ThreadsFor(threads, NumElements(x));
  return Sequence::Build("pooling", spec, threads, [&](Sequence& steps) {
    if (op.mode == kernel::PoolMode::kMax) {
      steps.Add([pool = WindowedImages(op.window, op.size, x, y), threads](const KernelArgs& args) {
        MaxPool(pool, Input(0).In(args), Output(0).In(args), threads);
      });
    } else if (!PlanZerosIfEmpty(spec, steps)) {
      steps.Add(AveragePool(op, x, y).Forward(),
                {{DNNL_ARG_SRC, Input(0)}, {DNNL_ARG_DST, Output(0)}});
    }
  });
}

std::unique_ptr<Kernel> Prepare(const kernel::PoolGrad& op, const KernelSpec& spec, int threads) {
  const Shape& x = spec.outputs[0].shape;
  const Shape& y = spec.inputs[0].shape;
  threads = ThreadsFor(threads, NumElements(x));
  return Sequence::Build("pooling gradient", spec, threads, [&](Sequence& steps) {
    if (PlanZerosIfEmpty(spec, steps)) return;
    if (op.mode == kernel::PoolMode::kMax) {
      steps.Add([pool = WindowedImages(op.window, op.size, x, y), threads](const KernelArgs& args) {
        MaxPoolGrad(pool, Input(0).In(args), Input(1).In(args), Output(0).In(args), threads);
      });
    } else {
      steps.Add(AveragePool(op, x, y).Gradient(),
                {{DNNL_ARG_DIFF_DST, Input(0)}, {DNNL_ARG_DIFF_SRC, Output(0)}});
    }
  });
}

}  // namespace lockstep::cpu
