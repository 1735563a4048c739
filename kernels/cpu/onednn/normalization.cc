#include "kernels/cpu/onednn/kernels.h"
#include "kernels/cpu/onednn/layouts.h"
#include "kernels/cpu/onednn/sequence.h"

namespace lockstep::cpu {
namespace {

using Flags = dnnl::normalization_flags;
constexpr auto kTraining = dnnl::prop_kind::forward_training;

// For a kernel whose first input has the shape of x.
std::unique_ptr<Kernel> BuildNorm(std::string_view name, const KernelSpec& spec, int threads,
                                  const std::function<void(const Shape&, Sequence&)>& plan) {
  const Shape& shape = spec.inputs[0].shape;
  return Sequence::Build(name, spec, ThreadsFor(threads, NumElements(shape)), [&](Sequence& steps) {
    if (!PlanZerosIfEmpty(spec, steps)) plan(shape, steps);
  });
}

dnnl::layer_normalization_forward::primitive_desc DescribeLayerNorm(const Shape& shape,
                                                                    double epsilon) {
  const dnnl::memory::desc x = ChannelsInnermost(shape);
  return {Sequence::Engine(),
          kTraining,
          x,
          x,
          static_cast<float>(epsilon),
          Flags::use_scale | Flags::use_shift,
          Sequence::Attributes()};
}

}  // namespace

void ChooseLayouts(const kernel::LayerNorm& /*op*/, KernelSpec& spec) {
  MakeChannelsInnermost(spec);
}

std::unique_ptr<Kernel> Prepare(const kernel::LayerNorm& op, const KernelSpec& spec, int threads) {
  return BuildNorm("layer norm", spec, threads, [&](const Shape& shape, Sequence& steps) {
    steps.Add(DescribeLayerNorm(shape, op.epsilon), {{DNNL_ARG_SRC, Input(0)},
                                                     {DNNL_ARG_SCALE, Input(1)},
                                                     {DNNL_ARG_SHIFT, Input(2)},
                                                     {DNNL_ARG_DST, Output(0)},
                                                     {DNNL_ARG_MEAN, Output(1)},
                                                     {DNNL_ARG_VARIANCE, Output(2)}});
  });
}

std::unique_ptr<Kernel> Prepare(const kernel::LayerNormGrad& op, const KernelSpec& spec,
                                int threads) {
  return BuildNorm("layer norm gradient", spec, threads, [&](const Shape& shape, Sequence& steps) {
    const dnnl::memory::desc x = ChannelsInnermost(shape);
    const dnnl::layer_normalization_backward::primitive_desc primitive(
        Sequence::Engine(), dnnl::prop_kind::backward, x, x, x, static_cast<float>(op.epsilon),
        Flags::use_scale | Flags::use_shift, DescribeLayerNorm(shape, op.epsilon),
        Sequence::Attributes());
    steps.Add(primitive, {{DNNL_ARG_DIFF_DST, Input(0)},
                          {DNNL_ARG_SRC, Input(1)},
                          {DNNL_ARG_SCALE, Input(2)},
                          {DNNL_ARG_MEAN, Input(3)},
                          {DNNL_ARG_VARIANCE, Input(4)},
                          {DNNL_ARG_DIFF_SRC, Output(0)},
                          {DNNL_ARG_DIFF_SCALE, Output(1)},
                          {DNNL_ARG_DIFF_SHIFT, Output(2)}});
  });
}

}  // namespace lockstep::cpu
