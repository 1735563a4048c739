#pragma once

#include <cstdint>
#include <optional>

#include "engine/ops/random.h"

namespace lockstep::python {

// While it lives, this thread can draw random numbers on the current device. They are the next of
// the process's sequence, or in a trace the job's.
class Draws {
 public:
  Draws();

  // f32 values on the current device: uniform in [0, 1), or of mean 0 and variance 1.
  static Tensor Uniform(const Shape& shape);
  static Tensor Normal(const Shape& shape);

  // Starts the sequence anew. Before the first call, the seed is 0.
  static void Seed(int64_t seed);

 private:
  std::optional<RandomScope> scope_;
};

}  // namespace lockstep::python
