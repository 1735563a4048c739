// The fused ops that layers are made of, and the optimizers' steps.
#include <optional>

#include "engine/ops/random.h"
#include "engine/ops/windows.h"
#include "engine/optim/optimizer.h"
#include "engine/tensor/context.h"
#include "engine/tensor/trace.h"
#include "kernels/base/error.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/vector.h"
#include "python/src/arguments.h"
#include "python/src/draws.h"

namespace lockstep::python {
namespace {

using Optional = std::optional<Variable>;
// Of 32 bits, so that no arithmetic on them overflows.
using Sizes = std::vector<int32_t>;

Shape Wide(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }

Tensor OperandOf(const Optional& variable) { return variable ? variable->operand() : Tensor(); }

// A device chooses its kernels' layouts, but Tensor.view expects PyTorch's.
Variable RowMajor(const Tensor& result) {
  const TensorImpl& data = result.impl();
  return Variable(!data.storage || data.desc().IsRowMajor() ? result : Clone(result));
}

void Step(const OptimizerConfig& config, const std::vector<Variable>& state,
          const Variable& gradient, double step, double learning_rate) {
  if (state.size() != 1 + OptimizerSlots(config).size()) {
    throw BadInput("this optimizer keeps ", OptimizerSlots(config).size(),
                   " tensors for each parameter");
  }
  const NoGrad no_grad;
  const DeviceScope on_device(gradient.device());
  const TensorType scalar = {std::max(gradient.type().dtype, DType::kF32), {}};
  Tensors values;
  for (const Variable& variable : state) values.push_back(variable.operand());
  const OptimizerStep optimizer(config, Full(scalar, step), Full(scalar, learning_rate));
  values = optimizer.Update(values, gradient.operand(), Decay::kOn);
  for (size_t i = 0; i < state.size(); ++i) state[i].Write(Cast(values[i], state[i].type().dtype));
}

void BindWindows(nb::module_& module) {
  using namespace nb::literals;
  module.def(
      "convolve",
      [](const Variable& x, const Variable& weight, const Optional& bias, const Sizes& stride,
         const Sizes& before, const Sizes& after, const Sizes& dilation, int32_t groups) {
        const DeviceScope on_device(x.device());
        return RowMajor(Convolve(x.operand(), weight.operand(), OperandOf(bias),
                                 {Wide(stride), Wide(dilation), Wide(before), Wide(after)},
                                 groups));
      },
      "x"_a, "weight"_a, "bias"_a.none(), "stride"_a, "padding_before"_a, "padding_after"_a,
      "dilation"_a, "groups"_a);
  module.def(
      "convolve_transposed",
      [](const Variable& x, const Variable& weight, const Optional& bias, const Sizes& stride,
         const Sizes& padding, const Sizes& output_padding, const Sizes& dilation, int32_t groups) {
        if (padding.size() != output_padding.size())
          throw BadInput("each axis needs both paddings");
        Shape after = Wide(padding);
        for (size_t i = 0; i < after.size(); ++i) after[i] -= output_padding[i];
        const DeviceScope on_device(x.device());
        return RowMajor(ConvolveTransposed(x.operand(), weight.operand(), OperandOf(bias),
                                           {Wide(stride), Wide(dilation), Wide(padding), after},
                                           groups));
      },
      "x"_a, "weight"_a, "bias"_a.none(), "stride"_a, "padding"_a, "output_padding"_a, "dilation"_a,
      "groups"_a);
  module.def(
      "max_pool",
      [](const Variable& x, const Sizes& size, const Sizes& stride, const Sizes& padding,
         const Sizes& dilation, bool ceil_mode) {
        const DeviceScope on_device(x.device());
        const Sliding sliding = {Wide(stride), Wide(dilation), Wide(padding), Wide(padding)};
        return RowMajor(
            PoolWindows(x.operand(), {kernel::PoolMode::kMax, Wide(size), sliding, ceil_mode}));
      },
      "x"_a, "size"_a, "stride"_a, "padding"_a, "dilation"_a, "ceil_mode"_a);
  module.def(
      "avg_pool",
      [](const Variable& x, const Sizes& size, const Sizes& stride, const Sizes& padding,
         bool ceil_mode, bool count_include_pad) {
        const DeviceScope on_device(x.device());
        const Sliding sliding = {Wide(stride), {}, Wide(padding), Wide(padding)};
        return RowMajor(PoolWindows(x.operand(), {kernel::PoolMode::kAverage, Wide(size), sliding,
                                                  ceil_mode, count_include_pad}));
      },
      "x"_a, "size"_a, "stride"_a, "padding"_a, "ceil_mode"_a, "count_include_pad"_a);
}

void BindNorms(nb::module_& module) {
  module.def("layer_norm",
             [](const Variable& x, const Variable& weight, const Variable& bias, double eps) {
               const DeviceScope on_device(x.device());
               return Variable(LayerNorm(x.operand(), weight.operand(), bias.operand(), eps));
             });
  module.def("rms_norm", [](const Variable& x, const Variable& weight, double eps) {
    const DeviceScope on_device(x.device());
    return Variable(Cast(RmsNorm(x.operand(), weight.operand(), eps), x.type().dtype));
  });
  module.def("batch_norm", [](const Variable& x, const Variable& weight, const Variable& bias,
                              double eps) {
    const DeviceScope on_device(x.device());
    const auto [y, mean, variance] = BatchNorm(x.operand(), weight.operand(), bias.operand(), eps);
    return std::vector{RowMajor(y), Variable(mean), Variable(variance)};
  });
  module.def("batch_norm_with",
             [](const Variable& x, const Variable& mean, const Variable& variance,
                const Variable& weight, const Variable& bias, double eps) {
               const DeviceScope on_device(x.device());
               return Variable(Cast(BatchNormWith(x.operand(), mean.operand(), variance.operand(),
                                                  weight.operand(), bias.operand(), eps),
                                    x.type().dtype));
             });
  module.def("fold_", [](const Variable& state, double decay, const Variable& sample) {
    const DeviceScope on_device(state.device());
    // A job looks for the fold straight between the state and its new value.
    const NoGrad recorded(Trace::Current() == nullptr);
    state.Write(Cast(Fold(state.operand(), decay, sample.operand()), state.type().dtype));
  });
}

}  // namespace

void BindLayers(nb::module_& module) {
  using namespace nb::literals;
  BindWindows(module);
  BindNorms(module);
  module.def(
      "affine",
      [](const Variable& x, const Variable& weight, const Optional& bias) {
        const DeviceScope on_device(x.device());
        return Variable(Affine(x.operand(), weight.operand(), OperandOf(bias)));
      },
      "x"_a, "weight"_a, "bias"_a.none());
  module.def(
      "attention",
      [](const Variable& q, const Variable& k, const Variable& v, bool causal, double dropout) {
        const DeviceScope on_device(q.device());
        std::optional<Draws> draws;
        if (dropout != 0) draws.emplace();
        return RowMajor(Attention(q.operand(), k.operand(), v.operand(), {causal, dropout}));
      },
      "q"_a, "k"_a, "v"_a, "causal"_a, "dropout"_a);
  module.def("cross_entropy", [](const Variable& logits, const Variable& targets) {
    const DeviceScope on_device(logits.device());
    return Variable(CrossEntropy(logits.operand(), targets.operand()));
  });
  module.def("dropout", [](const Variable& x, double p) {
    const DeviceScope on_device(x.device());
    const Tensor input = x.operand();
    const Draws draws;
    return Apart(Dropout(input, p), input);
  });
  module.def(
      "adamw_step",
      [](const std::vector<Variable>& state, const Variable& gradient, double step, double lr,
         double beta1, double beta2, double eps, double weight_decay) {
        Step(AdamWConfig{beta1, beta2, eps, weight_decay}, state, gradient, step, lr);
      },
      "state"_a, "gradient"_a, "step"_a, "lr"_a, "beta1"_a, "beta2"_a, "eps"_a, "weight_decay"_a);
  module.def(
      "sgd_step",
      [](const std::vector<Variable>& state, const Variable& gradient, double lr, double momentum,
         bool nesterov, double weight_decay) {
        Step(SgdConfig{momentum, nesterov, weight_decay}, state, gradient, 1, lr);
      },
      "state"_a, "gradient"_a, "lr"_a, "momentum"_a, "nesterov"_a, "weight_decay"_a);
}

}  // namespace lockstep::python
