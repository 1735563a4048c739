#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/sharding/parallelism.h"

namespace lockstep {

// A worker's memory at its fullest.
struct MemoryUse {
  int64_t weights = 0;  // With the copies that are gathered for a whole step.
  int64_t optimizer = 0;
  int64_t gradients = 0;
  int64_t activations = 0;  // With all else that a step needs for a while.
  int64_t runtime = 0;      // The program, its libraries' buffers, and the data that it holds.

  int64_t total() const { return weights + optimizer + gradients + activations + runtime; }
};

// One way to run a job, and what it is predicted to cost.
struct Layout {
  Parallelism mesh;
  std::optional<int64_t> micro_batch;
  double step_seconds = 0;
  int64_t sent_bytes = 0;  // In a step, by the worker that sends the most.
  int64_t peak_bytes = 0;  // Of the fullest worker.
  // Of the fullest worker of each stage, from its real memory plan. Empty while peak_bytes is an
  // estimate.
  std::vector<MemoryUse> memory;
};

}  // namespace lockstep
