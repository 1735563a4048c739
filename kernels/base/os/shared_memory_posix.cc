#include <fcntl.h>
#include <sys/mman.h>

#include "kernels/base/os/process.h"
#include "kernels/base/os/shared_memory.h"
#include "kernels/base/os/system_error.h"

namespace lockstep {

// macOS backs it as it does any other memory, so there is no file system to fill.
Descriptor MakeSharedMemory(size_t bytes) {
  constexpr size_t kLongestName = 31;
  const std::string name = ("/lockstep-" + RandomToken()).substr(0, kLongestName);
  Descriptor memory(shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
  if (!memory.is_open() || shm_unlink(name.c_str()) != 0 ||
      ftruncate(memory.number(), static_cast<off_t>(bytes)) != 0) {
    throw SystemFailure("cannot reserve ", bytes >> 10, " KiB of it");
  }
  return memory;
}

}  // namespace lockstep
