#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/formats/encoding.h"
#include "kernels/base/file/mapped_file.h"
#include "kernels/base/shape.h"

namespace lockstep {

inline constexpr size_t kMaxStoredRank = 32;

// An array, left where and as its file has it.
struct StoredArray {
  std::string path;
  Encoding encoding = Encoding::kU8;
  bool big_endian = false;
  bool column_major = false;
  Shape shape;
  SharedBytes data;

  // Elements [first, first + count) of the row-major order, packed and little-endian, as Decode
  // takes them. They are copied into `scratch` only if the file has them otherwise.
  const std::byte* Elements(int64_t first, int64_t count, std::vector<std::byte>& scratch) const;

  // Takes what follows `header_bytes` as the data. Throws unless it has the size that the shape
  // and the encoding call for.
  void SetData(SharedBytes file, size_t header_bytes);
};

// Nothing if the size, or that of any slice, overflows.
std::optional<int64_t> StoredBytes(Encoding encoding, const Shape& shape);

// The unsigned number that up to eight bytes spell.
uint64_t LittleEndian(std::string_view bytes);
uint64_t BigEndian(std::string_view bytes);

// Text from a file, in quotes, made safe and short enough for a message.
std::string QuoteFileText(std::string_view text);

}  // namespace lockstep
