#include "engine/optim/optimizer.h"

#include <cmath>

#include "engine/ops/ops.h"

namespace lockstep {
namespace {

// 1 - beta^step. Subtracting would lose three digits in f32 while beta^step is near 1, so this
// uses 1 - e^-y = 2 tanh(y/2) / (1 + tanh(y/2)).
Tensor BiasCorrection(double beta, const Tensor& step) {
  const Tensor half = Tanh(step * (-std::log(beta) / 2));
  return 2 * half / (1 + half);
}

}  // namespace

std::vector<std::string> OptimizerSlots(const OptimizerConfig& config) {
  if (std::holds_alternative<AdamWConfig>(config)) return {"exp_avg", "exp_avg_sq"};
  if (std::get<SgdConfig>(config).momentum == 0) return {};
  return {"momentum_buffer"};
}

OptimizerStep::OptimizerStep(const OptimizerConfig& config, const Tensor& step,
                             Tensor learning_rate)
    : config_(config), learning_rate_(std::move(learning_rate)) {
  if (const auto* adam = std::get_if<AdamWConfig>(&config)) {
    step_size_ = learning_rate_ / BiasCorrection(adam->beta1, step);
    deviation_scale_ = 1 / Sqrt(BiasCorrection(adam->beta2, step));
    shrink_ = 1 - learning_rate_ * adam->weight_decay;
  }
}

Tensors OptimizerStep::Update(const Tensors& state, const Tensor& gradient, Decay decay) const {
  return std::visit([&](const auto& config) { return Update(config, state, gradient, decay); },
                    config_);
}

Tensors OptimizerStep::Update(const AdamWConfig& adam, const Tensors& state, const Tensor& gradient,
                              Decay decay) const {
  const Tensor mean = adam.beta1 * state[1] + (1 - adam.beta1) * gradient;
  const Tensor mean_square = adam.beta2 * state[2] + (1 - adam.beta2) * Square(gradient);
  const Tensor change = step_size_ * mean / (Sqrt(mean_square) * deviation_scale_ + adam.epsilon);
  const Tensor kept = decay == Decay::kOn && adam.weight_decay != 0 ? state[0] * shrink_ : state[0];
  return {kept - change, mean, mean_square};
}

Tensors OptimizerStep::Update(const SgdConfig& sgd, const Tensors& state, const Tensor& gradient,
                              Decay decay) const {
  const Tensor& parameter = state[0];
  const Tensor pull = decay == Decay::kOn && sgd.weight_decay != 0
                          ? gradient + sgd.weight_decay * parameter
                          : gradient;
  if (sgd.momentum == 0) return {parameter - learning_rate_ * pull};
  const Tensor velocity = sgd.momentum * state[1] + pull;
  const Tensor direction = sgd.nesterov ? pull + sgd.momentum * velocity : velocity;
  return {parameter - learning_rate_ * direction, velocity};
}

}  // namespace lockstep
