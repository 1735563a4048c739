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

  // Starts the sequence anew. Before the first call, the seed is 0.
  static void Seed(int64_t seed);

 private:
  std::optional<RandomScope> scope_;
};

}  // namespace lockstep::python
