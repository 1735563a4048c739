#include "kernels/cpu/onednn/kernels.h"
#include "kernels/cpu/onednn/layouts.h"
#include "kernels/cpu/onednn/sequence.h"

namespace lockstep::cpu {
namespace {

using Flags = dnnl::normalization_flags;
constexpr auto kTraining = dnnl::prop_kind::forward_training;

// In these, Forward and Backward are oneDNN's primitives for one of the two norms.
template <typename Forward>
typename Forward::primitive_desc DescribeNorm(const Shape& shape, double epsilon) {
  const dnnl::memory::desc x = ChannelsInnermost(shape);
  return {Sequence::Engine(),
          kTraining,
          x,
          x,
          static_cast<float>(epsilon),
          Flags::use_scale | Flags::use_shift,
          Sequence::Attributes()};
}

template <typename Forward>
std::unique_ptr<Kernel> PrepareNorm(std::string_view name, double epsilon, const KernelSpec& spec,
                                    int threads) {
  const Shape& shape = spec.inputs[0].shape;
  return Sequence::Build(name, spec, ThreadsFor(threads, NumElements(shape)), [&](Sequence& steps) {
    if (PlanZerosIfEmpty(spec, steps)) return;
    steps.Add(DescribeNorm<Forward>(shape, epsilon), {{DNNL_ARG_SRC, Input(0)},
                                                      {DNNL_ARG_SCALE, Input(1)},
                                                      {DNNL_ARG_SHIFT, Input(2)},
                                                      {DNNL_ARG_DST, Output(0)},
                                                      {DNNL_ARG_MEAN, Output(1)},
                                                      {DNNL_ARG_VARIANCE, Output(2)}});
  });
}

template <typename Forward, typename Backward>
std::unique_ptr<Kernel> PrepareNormGrad(std::string_view name, double epsilon,
                                        const KernelSpec& spec, int threads) {
  const Shape& shape = spec.inputs[0].shape;
  return Sequence::Build(name, spec, ThreadsFor(threads, NumElements(shape)), [&](Sequence& steps) {
    if (PlanZerosIfEmpty(spec, steps)) return;
    const dnnl::memory::desc x = ChannelsInnermost(shape);
    const typename Backward::primitive_desc primitive(
        Sequence::Engine(), dnnl::prop_kind::backward, x, x, x, static_cast<float>(epsilon),
        Flags::use_scale | Flags::use_shift, DescribeNorm<Forward>(shape, epsilon),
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

}  // namespace

void ChooseLayouts(const kernel::LayerNorm& /*op*/, KernelSpec& spec) {
  MakeChannelsInnermost(spec);
}
void ChooseLayouts(const kernel::BatchNorm& /*op*/, KernelSpec& spec) {
  MakeChannelsInnermost(spec);
}
void ChooseLayouts(const kernel::Softmax& /*op*/, KernelSpec& spec) { MakeChannelsInnermost(spec); }

std::unique_ptr<Kernel> Prepare(const kernel::LayerNorm& op, const KernelSpec& spec, int threads) {
  return PrepareNorm<dnnl::layer_normalization_forward>("layer norm", op.epsilon, spec, threads);
}

std::unique_ptr<Kernel> Prepare(const kernel::LayerNormGrad& op, const KernelSpec& spec,
                                int threads) {
  return PrepareNormGrad<dnnl::layer_normalization_forward, dnnl::layer_normalization_backward>(
      "layer norm gradient", op.epsilon, spec, threads);
}

std::unique_ptr<Kernel> Prepare(const kernel::BatchNorm& op, const KernelSpec& spec, int threads) {
  return PrepareNorm<dnnl::batch_normalization_forward>("batch norm", op.epsilon, spec, threads);
}

std::unique_ptr<Kernel> Prepare(const kernel::BatchNormGrad& op, const KernelSpec& spec,
                                int threads) {
  return PrepareNormGrad<dnnl::batch_normalization_forward, dnnl::batch_normalization_backward>(
      "batch norm gradient", op.epsilon, spec, threads);
}

std::unique_ptr<Kernel> Prepare(const kernel::Softmax& /*op*/, const KernelSpec& spec,
                                int threads) {
  const Shape& shape = spec.inputs[0].shape;
  threads = ThreadsFor(threads, NumElements(shape));
  return Sequence::Build("softmax", spec, threads, [&](Sequence& steps) {
    if (PlanZerosIfEmpty(spec, steps)) return;
    const dnnl::memory::desc x = ChannelsInnermost(shape);
    steps.Add(dnnl::softmax_forward::primitive_desc(Sequence::Engine(), kTraining,
                                                    dnnl::algorithm::softmax_accurate, x, x,
                                                    /*axis=*/1, Sequence::Attributes()),
              {{DNNL_ARG_SRC, Input(0)}, {DNNL_ARG_DST, Output(0)}});
  });
}

}  // namespace lockstep::cpu
