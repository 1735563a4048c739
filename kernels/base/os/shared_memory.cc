#include "kernels/base/os/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <utility>

#include "kernels/base/os/signals.h"
#include "kernels/base/os/system_error.h"

namespace lockstep {

Descriptor MakeSharedMemory(size_t bytes) {
  IgnoreWriteSignals();  // The limit on a file's size applies.
  Descriptor memory(memfd_create("lockstep", MFD_CLOEXEC));
  int number = memory.is_open() ? EINTR : errno;
  while (number == EINTR) number = posix_fallocate(memory.number(), 0, static_cast<off_t>(bytes));
  if (number != 0)
    throw Failure("cannot reserve ", bytes >> 10, " KiB of it: ", ErrorNumberText(number));
  return memory;
}

std::shared_ptr<std::byte> MapSharedMemory(const Descriptor& memory, size_t bytes) {
  struct stat facts = {};
  if (fstat(memory.number(), &facts) != 0 || std::cmp_less(facts.st_size, bytes))
    throw Failure("the shared memory is smaller than ", bytes, " bytes");
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory.number(), 0);
  if (start == MAP_FAILED) throw SystemFailure("cannot map shared memory");
  return {static_cast<std::byte*>(start), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

}  // namespace lockstep
