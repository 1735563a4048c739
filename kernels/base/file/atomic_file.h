#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "kernels/base/host_memory.h"

namespace lockstep {

// Writes under a temporary name beside `path`, so that readers see all of a file or none of it.
// Errors are kFailed, and name the path. Destruction before publishing leaves nothing behind.
class AtomicFile {
 public:
  enum class Readers : bool { kAsUmaskAllows, kOwnerOnly };

  explicit AtomicFile(std::string path, Readers readers = Readers::kAsUmaskAllows);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  static constexpr size_t kDirectBlockBytes = 4 << 20;
  // Sends the bytes straight to the disk, through one block of memory, where the file system can.
  // Filling the page cache costs more processor time than all the rest of a large write, and
  // pushes the training data out of it. Call it before the first Append.
  void BypassPageCache();

  void Append(std::string_view bytes);

  // Publishes over any file of that name. It does not wait for the disk.
  void Replace();
  // Flushes to the disk, then publishes. Throws if the name is taken, and leaves that file alone.
  void PublishNew();
  // Flushes to the disk, then publishes over any file of that name.
  void PublishOver();

 private:
  void Write(std::string_view bytes);
  void WriteRest();
  void Sync();
  void Close();

  std::string path_;
  std::string temporary_;  // Empty once it has been renamed.
  int descriptor_ = -1;
  HostMemory block_;  // Only while the page cache is bypassed.
  size_t block_bytes_ = 0;
};

// Flushes a file, or the names in a folder. Some file systems cannot, so it is best effort.
void SyncToDisk(const std::string& path);

// Replaces the file at `path`, or creates it, in one step.
void ReplaceFile(const std::string& path, std::string_view contents);

}  // namespace lockstep
