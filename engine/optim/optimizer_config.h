#pragma once

#include <variant>

namespace lockstep {

// Both follow PyTorch's formulas.
struct AdamWConfig {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
};

struct SgdConfig {
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
};

using OptimizerConfig = std::variant<AdamWConfig, SgdConfig>;

}  // namespace lockstep
