#pragma once

#include <cstdint>
#include <functional>

namespace lockstep {

// Calls `work` for each number below `count`, on this process's CPUs. If some throw, it throws what
// the lowest did.
void ForEachInParallel(int64_t count, const std::function<void(int64_t)>& work);

}  // namespace lockstep
