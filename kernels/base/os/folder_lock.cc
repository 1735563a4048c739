#include "kernels/base/os/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "kernels/base/os/system_error.h"

namespace lockstep {
namespace {

// IsHeld takes the lock for an instant, which must not turn a launch away.
constexpr int kMostTries = 10;

bool IsStillAt(int descriptor, const std::string& path) {
  struct stat opened = {};
  struct stat named = {};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

}  // namespace

std::unique_ptr<FolderLock> FolderLock::TryAcquire(const std::string& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) throw BadInput("cannot open ", folder, ": ", ErrorNumberText(errno));
  std::unique_ptr<FolderLock> lock(new FolderLock(descriptor));
  // Any other error means a file system without locks, which should not keep a job from running.
  for (int tries = 1; flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
    if (tries == kMostTries) return nullptr;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  // The last holder may have moved the folder away, and now hold a new one of that name.
  if (!IsStillAt(descriptor, folder)) return nullptr;
  return lock;
}

bool FolderLock::IsHeld(const std::string& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return false;
  const FolderLock closer(descriptor);
  return flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

FolderLock::~FolderLock() { close(descriptor_); }

}  // namespace lockstep
