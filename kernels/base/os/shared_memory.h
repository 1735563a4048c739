#pragma once

#include <cstddef>
#include <memory>

#include "kernels/base/os/descriptor.h"

namespace lockstep {

// Zeroed memory that other processes can map once they are sent the descriptor. It has no name, so
// it ends with its last user however they die, and takes no room in /dev/shm. Its pages are
// reserved now, so a shortage throws here and is never a SIGBUS later.
Descriptor MakeSharedMemory(size_t bytes);

// The mapping outlives the descriptor. Throws if the memory is smaller than that.
std::shared_ptr<std::byte> MapSharedMemory(const Descriptor& memory, size_t bytes);

}  // namespace lockstep
