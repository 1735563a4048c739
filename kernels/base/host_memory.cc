#include "kernels/base/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

constexpr size_t kHugePage = 2 << 20;

// Not from the heap, which would keep the huge pages once they were freed.
HostMemory MapHugePages(size_t bytes) {
  const size_t mapped = (bytes + kHugePage - 1) / kHugePage * kHugePage;
  void* region =
      mmap(nullptr, mapped + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED) return nullptr;
  const size_t before = -reinterpret_cast<uintptr_t>(region) % kHugePage;
  std::byte* start = static_cast<std::byte*>(region) + before;
  if (before > 0) munmap(region, before);
  munmap(start + mapped, kHugePage - before);
#ifdef MADV_HUGEPAGE
  // Only advice: where it is refused, small pages serve.
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return {start, {mapped}};
}

HostMemory TakeFromHeap(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  return HostMemory(posix_memalign(&memory, alignment, bytes) == 0 ? memory : nullptr);
}

}  // namespace

void FreeHostMemory::operator()(void* memory) const {
  if (mapped_bytes == 0) return std::free(memory);
  munmap(memory, mapped_bytes);
}

HostMemory AllocateHostMemory(int64_t bytes, int64_t alignment) {
  const auto size = static_cast<size_t>(std::max<int64_t>(bytes, 1));
  HostMemory memory = size >= kHugePage ? MapHugePages(size) : TakeFromHeap(size, alignment);
  if (!memory) {
    throw Failure("out of memory: could not allocate ", bytes >> 20,
                  " MiB. Use a smaller model, batch or micro-batch");
  }
  return memory;
}

}  // namespace lockstep
