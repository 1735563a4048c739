#pragma once

#include <memory>
#include <string>

namespace lockstep {

// An exclusive lock on a folder. It writes nothing, children do not inherit it, and it ends with
// the process, however that ends.
class FolderLock {
 public:
  // Null if somebody else holds it. Throws kBadInput if the folder cannot be opened.
  static std::unique_ptr<FolderLock> TryAcquire(const std::string& folder);
  // Whether a process holds it. On a network file system, only one of this host may show.
  static bool IsHeld(const std::string& folder);

  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  explicit FolderLock(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace lockstep
