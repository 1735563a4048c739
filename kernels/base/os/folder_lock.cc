#include "kernels/base/os/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/base/os/system_error.h"

namespace lockstep {
namespace {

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
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return nullptr;
  // The last holder may have moved the folder away, and now hold a new one of that name.
  if (!IsStillAt(descriptor, folder)) return nullptr;
  return lock;
}

FolderLock::~FolderLock() { close(descriptor_); }

}  // namespace lockstep
