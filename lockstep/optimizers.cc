#include "lockstep/optimizers.h"

#include <cmath>
#include <map>

#include "engine/autograd/gradients.h"
#include "engine/ops/ops.h"
#include "engine/optim/optimizer.h"
#include "engine/tensor/context.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

void CheckSetting(std::string_view name, double value, double below = INFINITY) {
  if (value >= 0 && value < below) return;
  throw BadInput(name, " is ", value, ", but must be 0 or more",
                 std::isinf(below) ? "" : absl::StrCat(", and below ", below));
}

void CheckConfig(const AdamWConfig& config) {
  CheckSetting("beta1", config.beta1, 1);
  CheckSetting("beta2", config.beta2, 1);
  CheckSetting("epsilon", config.epsilon);
  CheckSetting("weight_decay", config.weight_decay);
}

void CheckConfig(const SgdConfig& config) {
  CheckSetting("momentum", config.momentum);
  CheckSetting("weight_decay", config.weight_decay);
  if (config.nesterov && config.momentum == 0) throw BadInput("nesterov needs a momentum");
}

}  // namespace

Optimizer::Optimizer(Tensors parameters, double learning_rate, const OptimizerConfig& config)
    : parameters_(std::move(parameters)), histories_(parameters_.size()), config_(config) {
  SetLearningRate(learning_rate);
  std::visit([](const auto& chosen) { CheckConfig(chosen); }, config);
  if (parameters_.empty()) throw BadInput("an optimizer needs parameters");
}

void Optimizer::SetLearningRate(double learning_rate) {
  CheckSetting("the learning rate", learning_rate);
  learning_rate_ = learning_rate;
}

void Optimizer::Minimize(const Tensor& loss) {
  if (!loss.requires_grad())
    throw BadInput(
        "the loss is off the tape: it depends on no parameter, or was made under NoGrad");
  Step(Gradients(loss, parameters_));
}

void Optimizer::Step(const Tensors& gradients) {
  if (gradients.size() != parameters_.size())
    throw BadInput("there are ", gradients.size(), " gradients for ", parameters_.size(),
                   " parameters");
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined() || gradients[i].type() == parameters_[i].type()) continue;
    throw BadInput("gradient ", i, " is ", ToString(gradients[i].type()), ", but its parameter is ",
                   ToString(parameters_[i].type()));
  }
  const NoGrad no_grad;
  std::map<int64_t, OptimizerStep> formulas;  // By step, which most parameters share.
  const auto scalar = [](double value) { return Full({DType::kF32, {}}, value); };
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    auto& [steps, slots] = histories_[i];
    if (steps++ == 0) slots.assign(OptimizerSlots(config_).size(), Full(parameters_[i].type(), 0));
    if (!formulas.contains(steps)) {
      formulas.try_emplace(steps, config_, scalar(static_cast<double>(steps)),
                           scalar(learning_rate_));
    }
    Tensors state = {parameters_[i]};
    state.insert(state.end(), slots.begin(), slots.end());
    state = formulas.at(steps).Update(state, gradients[i], Decay::kOn);
    parameters_[i].Assign(Cast(state[0], parameters_[i].dtype()));
    slots.assign(state.begin() + 1, state.end());
  }
}

}  // namespace lockstep
