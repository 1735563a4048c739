#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/formats/safetensors_header.h"
#include "kernels/base/file/mapped_file.h"
#include "kernels/base/shape.h"

namespace lockstep {

struct NamedTensorType {
  std::string name;
  TensorType type;
};

struct ExpectedTensor {
  std::string name;
  TensorType type;
  bool optional = false;  // The file may lack it.
};

// A memory-mapped safetensors file. Faults are kBadInput errors that name the file.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(std::string path);

  const SafetensorsEntries& entries() const { return entries_; }

  // Returns the expected names that the file has, in their order. Throws, listing them, if shapes
  // differ, if integers stand for floats, if names are missing, or if the file has others
  // that `ignorable` does not accept.
  std::vector<std::string> Check(
      const std::vector<ExpectedTensor>& expected,
      const std::function<bool(const std::string& name)>& ignorable = nullptr) const;

  // Copies a range of a tensor converted to `dtype`, from byte `offset` of the converted,
  // row-major form. `to` is aligned for `dtype`.
  void Read(const std::string& name, DType dtype, int64_t offset, std::span<std::byte> to) const;

 private:
  std::string path_;
  SharedBytes data_;  // What follows the header.
  SafetensorsEntries entries_;
};

// Fills `to` from byte `offset` of a tensor's row-major form.
using TensorSource =
    std::function<void(const std::string& name, int64_t offset, std::span<std::byte> to)>;

inline constexpr int64_t kSafetensorsChunkBytes = int64_t{4} << 20;

struct SafetensorsWriting {
  bool replaces = false;                           // Otherwise a file at the path is a kFailed.
  bool bypasses_page_cache = false;                // As in AtomicFile.
  std::function<void(std::string_view)> on_bytes;  // Hears all of the file, in order.
};

// Streams the tensors to a file, asking `source` for at most kSafetensorsChunkBytes at a time. The
// file appears whole and on the disk, or not at all.
void WriteSafetensors(const std::string& path, std::vector<NamedTensorType> tensors,
                      const TensorSource& source, const SafetensorsWriting& writing = {});

}  // namespace lockstep
