#pragma once

#include <cstdint>
#include <vector>

#include "engine/optim/optimizer_config.h"
#include "engine/tensor/tensor.h"

namespace lockstep {

// Updates parameters in place, with the formulas that a job uses. Faults throw kBadInput.
class Optimizer {
 public:
  Optimizer(Tensors parameters, double learning_rate, const OptimizerConfig& config);

  // A gradient for each parameter. One whose gradient is undefined is left as it is.
  void Step(const Tensors& gradients);
  // The same, with the gradients of that single value.
  void Minimize(const Tensor& loss);

  const Tensors& parameters() const { return parameters_; }
  double learning_rate() const { return learning_rate_; }
  void SetLearningRate(double learning_rate);

 private:
  struct History {
    int64_t steps = 0;
    Tensors slots;
  };

  Tensors parameters_;
  std::vector<History> histories_;
  OptimizerConfig config_;
  double learning_rate_ = 0;
};

class AdamW : public Optimizer {
 public:
  AdamW(Tensors parameters, double learning_rate, const AdamWConfig& config = {})
      : Optimizer(std::move(parameters), learning_rate, config) {}
};

class Sgd : public Optimizer {
 public:
  Sgd(Tensors parameters, double learning_rate, const SgdConfig& config = {})
      : Optimizer(std::move(parameters), learning_rate, config) {}
};

}  // namespace lockstep
