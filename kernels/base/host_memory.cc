#include "kernels/base/host_memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "kernels/base/error.h"

namespace lockstep {

HostMemory AllocateHostMemory(int64_t bytes, int64_t alignment) {
  constexpr int64_t kHugePage = 2 << 20;
  const bool large = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? kHugePage : alignment, std::max<int64_t>(bytes, 1)) != 0) {
    throw Failure("out of memory: could not allocate ", bytes >> 20,
                  " MiB. Use a smaller model, batch or micro-batch");
  }
  // Only advice: where it is refused, small pages serve.
  if (large) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return HostMemory(memory);
}

}  // namespace lockstep
