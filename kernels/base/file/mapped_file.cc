#include "kernels/base/file/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

// Smaller files are copied: a process may hold only some 65,000 mappings.
constexpr size_t kSmallestMapping = size_t{64} << 10;

Error CannotRead(const std::string& path) {
  return BadInput(path, ": cannot read the file: ", std::generic_category().message(errno));
}

class ReadableFile {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer. But a file on which a file server
  // holds a lease is worth waiting for.
  explicit ReadableFile(const std::string& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0 && errno == EWOULDBLOCK)
      descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor_ < 0) throw CannotRead(path);
  }
  ReadableFile(const ReadableFile&) = delete;
  ReadableFile& operator=(const ReadableFile&) = delete;
  ~ReadableFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

SharedBytes CopyContents(const ReadableFile& file, size_t size, const std::string& path) {
  auto copy = std::make_shared<std::string>(size, '\0');
  size_t done = 0;
  while (done < size) {
    const ssize_t count = read(file.descriptor(), copy->data() + done, size - done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw CannotRead(path);
    if (count > 0) done += count;
  }
  return {std::as_bytes(std::span(copy->data(), done)), copy};
}

}  // namespace

SharedBytes MapFile(const std::string& path) {
  const ReadableFile file(path);
  struct stat status = {};
  if (fstat(file.descriptor(), &status) != 0) throw CannotRead(path);
  if (S_ISDIR(status.st_mode)) throw BadInput(path, ": this is a folder, but a file is needed");
  if (!S_ISREG(status.st_mode)) {
    throw BadInput(path, ": this is a pipe or a device. Save its contents to a file first");
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size < kSmallestMapping) return CopyContents(file, size, path);
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (memory == MAP_FAILED) throw CannotRead(path);
  return {{static_cast<const std::byte*>(memory), size},
          std::shared_ptr<void>(memory, [size](void* mapped) { munmap(mapped, size); }),
          /*is_mapped=*/true};
}

void SharedBytes::Release(std::span<const std::byte> part) const {
  if (!is_mapped) return;
  const size_t before = reinterpret_cast<uintptr_t>(part.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(part.data() - before), before + part.size(), MADV_DONTNEED);
}

}  // namespace lockstep
