#include "kernels/base/os/shared_memory.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <utility>

#include "kernels/base/os/system_error.h"

namespace lockstep {

std::shared_ptr<std::byte> MapSharedMemory(const Descriptor& memory, size_t bytes) {
  struct stat facts = {};
  if (fstat(memory.number(), &facts) != 0 || std::cmp_less(facts.st_size, bytes))
    throw Failure("the shared memory is smaller than ", bytes, " bytes");
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory.number(), 0);
  if (start == MAP_FAILED) throw SystemFailure("cannot map shared memory");
  return {static_cast<std::byte*>(start), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

}  // namespace lockstep
