#include "engine/nn/initializers.h"

#include <cmath>

#include "engine/ops/ops.h"
#include "engine/ops/random.h"

namespace lockstep::nn {

Initializer Constant(double value) {
  return [value](const TensorType& type) { return Full(type, value); };
}

Initializer Normal(double deviation) {
  return [deviation](const TensorType& type) { return StandardNormal(type.shape) * deviation; };
}

Initializer FanInUniform(int64_t fan_in) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  return [bound](const TensorType& type) {
    return (RandomScope::Uniform(type.shape) - 0.5) * (2 * bound);
  };
}

}  // namespace lockstep::nn
