#include "kernels/base/file/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

Error CannotWrite(const std::string& path) {
  return Failure(path, ": cannot write the file: ", std::generic_category().message(errno));
}

void SyncFolderOf(const std::string& path) {
  SyncToDisk(path.substr(0, path.rfind('/') + 1) + ".");
}

#ifdef __APPLE__
// There, a write of any length and alignment can bypass the cache, so it is never turned off.
bool SetDirect(int descriptor, bool is_direct) {
  return is_direct && fcntl(descriptor, F_NOCACHE, 1) == 0;
}

// fsync alone leaves the data in the drive's own cache. Not every file system can do better.
int Flush(int descriptor) { return fcntl(descriptor, F_FULLFSYNC) == 0 ? 0 : fsync(descriptor); }
#else
// Returns whether that changed anything.
bool SetDirect(int descriptor, bool is_direct) {
  const int flags = fcntl(descriptor, F_GETFL);
  const int wanted = is_direct ? flags | O_DIRECT : flags & ~O_DIRECT;
  return flags >= 0 && wanted != flags && fcntl(descriptor, F_SETFL, wanted) == 0;
}

int Flush(int descriptor) { return fsync(descriptor); }
#endif

}  // namespace

void SyncToDisk(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  Flush(descriptor);
  close(descriptor);
}

AtomicFile::AtomicFile(std::string path, Readers readers) : path_(std::move(path)) {
  static std::atomic<int> serial = 0;
  while (descriptor_ < 0) {
    temporary_ = absl::StrCat(path_, ".partial-", getpid(), "-", serial++);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                       readers == Readers::kOwnerOnly ? 0600 : 0666);
    if (descriptor_ < 0 && errno != EEXIST) throw CannotWrite(path_);
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::BypassPageCache() {
  constexpr int64_t kSectorBytes = 4096;
  block_ = AllocateHostMemory(kDirectBlockBytes, kSectorBytes);
  if (!SetDirect(descriptor_, true)) block_.reset();
}

void AtomicFile::Append(std::string_view bytes) {
  if (!block_) return Write(bytes);
  char* const block = static_cast<char*>(block_.get());
  while (!bytes.empty()) {
    const size_t count = bytes.copy(block + block_bytes_, kDirectBlockBytes - block_bytes_);
    bytes.remove_prefix(count);
    block_bytes_ += count;
    if (block_bytes_ == kDirectBlockBytes) Write({block, std::exchange(block_bytes_, 0)});
  }
}

void AtomicFile::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    // Some file systems accept the flag and then refuse the write, as all do after a short one.
    if (count < 0 && errno == EINVAL && SetDirect(descriptor_, false)) continue;
    if (count < 0 && errno != EINTR) throw CannotWrite(path_);
    if (count > 0) bytes.remove_prefix(count);
  }
}

void AtomicFile::WriteRest() {
  if (block_bytes_ == 0) return;
  SetDirect(descriptor_, false);  // A direct write has to end with a sector.
  Write({static_cast<const char*>(block_.get()), std::exchange(block_bytes_, 0)});
}

void AtomicFile::Sync() {
  WriteRest();
  if (Flush(descriptor_) != 0) throw CannotWrite(path_);
}

void AtomicFile::Close() {
  WriteRest();
  // Network file systems report a full disk only here.
  if (close(std::exchange(descriptor_, -1)) != 0) throw CannotWrite(path_);
}

void AtomicFile::Replace() {
  if (descriptor_ >= 0) Close();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) throw CannotWrite(path_);
  temporary_.clear();
}

void AtomicFile::PublishNew() {
  Sync();
  Close();
  // Unlike rename, link refuses a name that is taken.
  if (link(temporary_.c_str(), path_.c_str()) == 0) {
    unlink(std::exchange(temporary_, "").c_str());
  } else if (struct stat status = {}; lstat(path_.c_str(), &status) == 0) {
    throw Failure(path_, ": the file exists already, and was left as it is");
  } else {
    Replace();  // This file system has no hard links.
  }
  SyncFolderOf(path_);
}

void AtomicFile::PublishOver() {
  Sync();
  Replace();
  SyncFolderOf(path_);
}

void ReplaceFile(const std::string& path, std::string_view contents) {
  AtomicFile file(path);
  file.Append(contents);
  file.Replace();
}

}  // namespace lockstep
