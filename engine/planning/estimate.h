#pragma once

#include <cstdint>
#include <optional>

#include "engine/planning/layout.h"
#include "engine/planning/profile.h"

namespace lockstep {

// Balances a mesh's stages, and predicts its time, its traffic and roughly its memory, which leaves
// out MemoryUse::runtime. It adds up profiles, and so takes microseconds.
Layout Estimate(Profiler& profiler, const Recipe& recipe, int64_t batch,
                const proto::Machine& machine, const Parallelism& mesh,
                std::optional<int64_t> micro_batch);

}  // namespace lockstep
