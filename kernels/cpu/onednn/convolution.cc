#include <algorithm>
#include <optional>

#include "kernels/cpu/direct/thin_conv.h"
#include "kernels/cpu/direct/winograd.h"
#include "kernels/cpu/onednn/kernels.h"
#include "kernels/cpu/onednn/layouts.h"
#include "kernels/cpu/onednn/sequence.h"
#include "kernels/cpu/simd/kernels.h"

namespace lockstep::cpu {
namespace {

// One convolution as oneDNN describes it, for any of its three kernels.
struct ConvProblem {
  ConvProblem(const kernel::Conv& op, const TensorDesc& x, const TensorDesc& weight,
              const TensorDesc& y, bool has_bias)
      : x(ChannelsInnermost(x.shape, x.dtype)),
        y(ChannelsInnermost(y.shape, y.dtype)),
        bias(has_bias ? ChannelsInnermost({y.shape[1]}) : dnnl::memory::desc()),
        stride(op.window.stride.begin(), op.window.stride.end()),
        padding(op.window.padding.begin(), op.window.padding.end()) {
    using Tag = dnnl::memory::format_tag;
    Shape weight_shape = weight.shape;
    if (op.groups > 1) {
      weight_shape[0] /= op.groups;
      weight_shape.insert(weight_shape.begin(), op.groups);
    }
    plain_weight = Tagged(weight_shape, op.groups > 1 ? Tag::goihw : Tag::oihw, weight.dtype);
    any_weight = Tagged(weight_shape, Tag::any, weight.dtype);
  }

  dnnl::convolution_forward::primitive_desc Forward() const {
    return {Sequence::Engine(),
            dnnl::prop_kind::forward_training,
            kAlgorithm,
            x,
            any_weight,
            bias,
            y,
            stride,
            padding,
            padding,
            Sequence::Attributes()};
  }
  // A gradient's hint. Its types are those of y, since a forward kernel cannot mix them as freely.
  dnnl::convolution_forward::primitive_desc Hint() const {
    const auto like_y = [&](const dnnl::memory::desc& desc) {
      return dnnl::memory::desc(desc.get_dims(), y.get_data_type(), dnnl::memory::format_tag::any);
    };
    ConvProblem uniform = *this;
    uniform.x = like_y(x);
    uniform.any_weight = like_y(any_weight);
    return uniform.Forward();
  }
  dnnl::convolution_backward_data::primitive_desc InputGrad() const {
    return {Sequence::Engine(),    kAlgorithm, x, any_weight, y, stride, padding, padding, Hint(),
            Sequence::Attributes()};
  }
  dnnl::convolution_backward_weights::primitive_desc WeightGrad() const {
    return {
        Sequence::Engine(),    kAlgorithm, x, any_weight, bias, y, stride, padding, padding, Hint(),
        Sequence::Attributes()};
  }

  // Adds a step that lays the weight, which is input 1, out as a primitive wants it.
  Place PackWeight(const dnnl::memory::desc& wanted, Sequence& steps) const {
    if (wanted == plain_weight) return Input(1);
    const Place packed = steps.Reserve(static_cast<int64_t>(wanted.get_size()));
    steps.AddReorder(Input(1), plain_weight, packed, wanted);
    return packed;
  }

  static constexpr auto kAlgorithm = dnnl::algorithm::convolution_direct;
  dnnl::memory::desc x, y, bias, plain_weight, any_weight;
  dnnl::memory::dims stride, padding;
};

// A way to compute one of the three kernels that beats oneDNN on the images that it suits.
struct Shortcut {
  bool (*suits)(const WindowedImages&);
  std::unique_ptr<Kernel> (*make)(const WindowedImages&, int threads);
};

// Nothing if no shortcut could take such a convolution.
std::optional<WindowedImages> ShortcutImages(const kernel::Conv& op, const TensorDesc& x,
                                             const TensorDesc& weight, const TensorDesc& y) {
  if (op.groups > 1 || x.dtype != DType::kF32 || y.dtype != DType::kF32) return std::nullopt;
  return WindowedImages(op.window, {weight.shape[2], weight.shape[3]}, x.shape, y.shape);
}

// Returns whether one of them suited.
bool PlanShortcut(std::initializer_list<Shortcut> shortcuts, const kernel::Conv& op,
                  const TensorDesc& x, const TensorDesc& weight, const TensorDesc& y,
                  Sequence& steps) {
  const std::optional<WindowedImages> images = ShortcutImages(op, x, weight, y);
  for (const Shortcut& shortcut : shortcuts) {
    if (!images || !shortcut.suits(*images)) continue;
    steps.Add(shortcut.make(*images, steps.threads()));
    return true;
  }
  return false;
}

int ThreadsForConv(int threads, const Shape& weight, const TensorDesc& y) {
  return ThreadsForProducts(threads, y.elements() * weight[1] * weight[2] * weight[3]);
}

void PlanConv(const kernel::Conv& op, const KernelSpec& spec, Sequence& steps) {
  const TensorDesc& y = spec.outputs[0];
  const bool has_bias = spec.inputs.size() > 2;
  if (has_bias && spec.inputs[0].elements() == 0) {
    steps.AddCopy(Input(2), {y.dtype, y.shape, {0, 1, 0, 0}}, y);
    return;
  }
  if (PlanZerosIfEmpty(spec, steps)) return;
  const TensorDesc& x = spec.inputs[0];
  const TensorDesc& weight = spec.inputs[1];
  if (PlanShortcut({{SuitsWinograd, MakeWinogradConv}, {SuitsThinConv, MakeThinConv}}, op, x,
                   weight, y, steps)) {
    return;
  }
  const ConvProblem conv(op, x, weight, y, has_bias);
  const auto primitive = conv.Forward();
  std::vector<Sequence::Binding> bindings = {
      {DNNL_ARG_SRC, Input(0)},
      {DNNL_ARG_WEIGHTS, conv.PackWeight(primitive.weights_desc(), steps)},
      {DNNL_ARG_DST, Output(0)}};
  if (has_bias) bindings.push_back({DNNL_ARG_BIAS, Input(2)});
  steps.Add(primitive, bindings);
}

void PlanInputGrad(const kernel::Conv& op, const KernelSpec& spec, Sequence& steps) {
  if (PlanZerosIfEmpty(spec, steps)) return;
  const TensorDesc& x = spec.outputs[0];
  const TensorDesc& weight = spec.inputs[1];
  const TensorDesc& y = spec.inputs[0];
  if (PlanShortcut({{SuitsWinograd, MakeWinogradInputGrad}}, op, x, weight, y, steps)) return;
  const ConvProblem conv(op, x, weight, y, /*has_bias=*/false);
  const auto primitive = conv.InputGrad();
  steps.Add(primitive, {{DNNL_ARG_DIFF_DST, Input(0)},
                        {DNNL_ARG_WEIGHTS, conv.PackWeight(primitive.weights_desc(), steps)},
                        {DNNL_ARG_DIFF_SRC, Output(0)}});
}

// A bias has a gradient even where the input is empty.
void PlanBiasGrad(const TensorDesc& dy, Sequence& steps) {
  const kernel::Reduce sum = {kernel::Reduction::kSum, Expr::Identity(dy.dtype)};
  const TensorDesc dbias = TensorDesc::RowMajor(dy.dtype, {1, dy.shape[1], 1, 1});
  steps.Add(Prepare(sum, {sum, {dy}, {dbias}}, steps.threads()), Input(1), Output(1));
}

void PlanWeightGrad(const kernel::Conv& op, const KernelSpec& spec, Sequence& steps) {
  const TensorDesc& dy = spec.inputs[1];
  const bool has_bias = spec.outputs.size() > 1;
  if (PlanZerosIfEmpty(spec, steps)) {
    if (has_bias) PlanBiasGrad(dy, steps);
    return;
  }
  const TensorDesc& x = spec.inputs[0];
  const TensorDesc& weight = spec.outputs[0];
  if (PlanShortcut({{SuitsWinograd, MakeWinogradWeightGrad}, {SuitsThinConv, MakeThinWeightGrad}},
                   op, x, weight, dy, steps)) {
    return;
  }
  const ConvProblem conv(op, x, weight, dy, has_bias);
  const auto primitive = conv.WeightGrad();
  const dnnl::memory::desc packed_desc = primitive.diff_weights_desc();
  const Place packed = steps.Reserve(static_cast<int64_t>(packed_desc.get_size()));
  std::vector<Sequence::Binding> bindings = {
      {DNNL_ARG_SRC, Input(0)}, {DNNL_ARG_DIFF_DST, Input(1)}, {DNNL_ARG_DIFF_WEIGHTS, packed}};
  if (has_bias) bindings.push_back({DNNL_ARG_DIFF_BIAS, Output(1)});
  steps.Add(primitive, bindings);
  steps.AddReorder(packed, packed_desc, Output(0), conv.plain_weight);
}

}  // namespace

// The shortcuts to a convolution and to its input's gradient sum each pixel by itself.
bool DependsOnThreads(const KernelSpec& spec) {
  using namespace kernel;
  const auto is_empty = [](const TensorDesc& desc) { return desc.elements() == 0; };
  if (std::ranges::any_of(spec.inputs, is_empty) || std::ranges::any_of(spec.outputs, is_empty))
    return false;
  if (const auto* op = std::get_if<Conv>(&spec.op)) {
    const auto images = ShortcutImages(*op, spec.inputs[0], spec.inputs[1], spec.outputs[0]);
    return !images || !(SuitsWinograd(*images) || SuitsThinConv(*images));
  }
  if (const auto* op = std::get_if<ConvInputGrad>(&spec.op)) {
    const auto images = ShortcutImages(*op, spec.outputs[0], spec.inputs[1], spec.inputs[0]);
    return !images || !SuitsWinograd(*images);
  }
  return IsAnyOf<Matmul, ConvWeightGrad, Pool, PoolGrad, LayerNorm, LayerNormGrad>(spec.op);
}

void ChooseLayouts(const kernel::Conv& /*op*/, KernelSpec& spec) {
  MakeChannelsLast(spec.inputs[0]);
  for (size_t i = 1; i < spec.inputs.size(); ++i) MakeRowMajor(spec.inputs[i]);
  MakeChannelsLast(spec.outputs[0]);
}

void ChooseLayouts(const kernel::ConvWeightGrad& /*op*/, KernelSpec& spec) {
  for (TensorDesc& image : spec.inputs) MakeChannelsLast(image);
}

std::unique_ptr<Kernel> Prepare(const kernel::Conv& op, const KernelSpec& spec, int threads) {
  return Sequence::Build("convolution", spec,
                         ThreadsForConv(threads, spec.inputs[1].shape, spec.outputs[0]),
                         [&](Sequence& steps) { PlanConv(op, spec, steps); });
}

std::unique_ptr<Kernel> Prepare(const kernel::ConvInputGrad& op, const KernelSpec& spec,
                                int threads) {
  return Sequence::Build("convolution input gradient", spec,
                         ThreadsForConv(threads, spec.inputs[1].shape, spec.inputs[0]),
                         [&](Sequence& steps) { PlanInputGrad(op, spec, steps); });
}

std::unique_ptr<Kernel> Prepare(const kernel::ConvWeightGrad& op, const KernelSpec& spec,
                                int threads) {
  return Sequence::Build("convolution weight gradient", spec,
                         ThreadsForConv(threads, spec.outputs[0].shape, spec.inputs[1]),
                         [&](Sequence& steps) { PlanWeightGrad(op, spec, steps); });
}

}  // namespace lockstep::cpu
