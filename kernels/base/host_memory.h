#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>

namespace lockstep {

struct FreeHostMemory {
  void operator()(void* memory) const { std::free(memory); }
};
using HostMemory = std::unique_ptr<void, FreeHostMemory>;

// Uninitialised memory, on huge pages if it is large and the system has them. Throws if there is
// no room.
HostMemory AllocateHostMemory(int64_t bytes, int64_t alignment);

}  // namespace lockstep
