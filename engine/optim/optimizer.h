#pragma once

#include <string>
#include <vector>

#include "engine/optim/optimizer_config.h"
#include "engine/tensor/tensor.h"

namespace lockstep {

// What the optimizer keeps for each parameter, by PyTorch's names. Each has the parameter's type,
// and starts at zero.
std::vector<std::string> OptimizerSlots(const OptimizerConfig& config);

enum class Decay : bool { kOff, kOn };

// One step of an optimizer, as a pure function of tensors, so that it runs at once or is traced.
class OptimizerStep {
 public:
  // Both tensors are float scalars. Steps count from 1.
  OptimizerStep(const OptimizerConfig& config, const Tensor& step, Tensor learning_rate);

  // `state` is a parameter, then its slots. Returns their new values.
  Tensors Update(const Tensors& state, const Tensor& gradient, Decay decay) const;

 private:
  Tensors Update(const AdamWConfig& adam, const Tensors& state, const Tensor& gradient,
                 Decay decay) const;
  Tensors Update(const SgdConfig& sgd, const Tensors& state, const Tensor& gradient,
                 Decay decay) const;

  OptimizerConfig config_;
  Tensor learning_rate_;
  // AdamW's scalars, which all parameters share.
  Tensor step_size_;
  Tensor deviation_scale_;
  Tensor shrink_;
};

}  // namespace lockstep
