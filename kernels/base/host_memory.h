#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace lockstep {

struct FreeHostMemory {
  size_t mapped_bytes = 0;  // 0 if it is from the heap.

  void operator()(void* memory) const;
};
using HostMemory = std::unique_ptr<void, FreeHostMemory>;

// Uninitialised memory, on huge pages if it is large and the system has them. Throws if there is
// no room.
HostMemory AllocateHostMemory(int64_t bytes, int64_t alignment);

}  // namespace lockstep
