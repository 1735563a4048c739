#include <fcntl.h>
#include <sys/mman.h>

#include "kernels/base/os/shared_memory.h"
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

}  // namespace lockstep
