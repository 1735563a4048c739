#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "engine/tensor/scoped.h"
#include "engine/tensor/tensor.h"

// A random value is a pure function of the seed, the step, a stream and its index in the global
// tensor, so it does not depend on how that tensor is split. The stream hashes the module's path
// and how many draws the module has made.
namespace lockstep {

// Supplies the draws of this thread with their key.
class RandomScope {
 public:
  // The seed, the step, and the sample of the global batch that row 0 of each draw belongs to.
  static TensorType KeyType() { return {DType::kI64, {3}}; }

  explicit RandomScope(Tensor key);

  // f32 in [0, 1), from the innermost scope. Throws outside any.
  static Tensor Uniform(const Shape& shape);
  // That scope's key, for replaying draws that were traced.
  static const Tensor& Key();

 private:
  Tensor key_;
  std::map<std::string, int> draws_;  // By module path.
  Scoped<RandomScope*> current_;
};

// f32, with mean 0 and variance 1.
Tensor StandardNormal(const Shape& shape);

// Zeroes each element with probability p, and scales the others by 1 / (1 - p).
Tensor Dropout(const Tensor& x, double p);

}  // namespace lockstep
