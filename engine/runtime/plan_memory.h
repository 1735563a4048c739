#pragma once

#include <cstdint>
#include <vector>

#include "engine/runtime/steps.h"

namespace lockstep {

struct MemoryPlan {
  std::vector<int64_t> offsets;  // By block, for those in the arena.
  int64_t arena_bytes = 0;
};

// Makes kernels write straight into buckets and state, and over inputs that they are the last to
// read, wherever that is safe. Then packs the blocks into one arena: two share memory unless their
// lifetimes meet.
MemoryPlan PlanMemory(StepList& list);

}  // namespace lockstep
