#include "engine/formats/stored_array.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "absl/strings/escaping.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

void GatherColumnMajor(const StoredArray& array, int64_t first, int64_t count, std::byte* to) {
  const Shape& shape = array.shape;
  const int64_t size = SizeOf(array.encoding);
  std::array<int64_t, kMaxStoredRank> strides = {size};  // In bytes.
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  std::array<int64_t, kMaxStoredRank> index = {};
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = first % shape[axis];
    first /= shape[axis];
    offset += index[axis] * strides[axis];
  }
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * size, &array.data.bytes[offset], size);
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= std::exchange(index[axis], 0) * strides[axis];
    }
  }
}

}  // namespace

const std::byte* StoredArray::Elements(int64_t first, int64_t count,
                                       std::vector<std::byte>& scratch) const {
  const int64_t size = SizeOf(encoding);
  const bool swapped = big_endian && size > 1;
  const std::byte* in_place = data.bytes.data() + first * size;
  if (count == 0 || (!swapped && !column_major)) return in_place;
  scratch.resize(count * size);
  if (column_major) {
    GatherColumnMajor(*this, first, count, scratch.data());
  } else {
    std::memcpy(scratch.data(), in_place, scratch.size());
  }
  if (swapped) {
    for (auto at = scratch.begin(); at != scratch.end(); at += size) std::reverse(at, at + size);
  }
  return scratch.data();
}

void StoredArray::SetData(SharedBytes file, size_t header_bytes) {
  const std::optional<int64_t> wanted = StoredBytes(encoding, shape);
  if (!wanted) throw BadInput(path, ": the shape ", ToString(shape), " is too large to be real");
  const int64_t found = std::ssize(file.bytes) - static_cast<int64_t>(header_bytes);
  if (found != *wanted) {
    throw BadInput(path, found < *wanted ? ": the file is truncated" : ": the file is too long",
                   ": its header gives the shape ", ToString(shape), ", which takes ", *wanted,
                   " bytes, but ", found, " follow");
  }
  data = {file.bytes.subspan(header_bytes), std::move(file.owner)};
}

std::optional<int64_t> StoredBytes(Encoding encoding, const Shape& shape) {
  int64_t bound = SizeOf(encoding);
  for (int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound)) {
      return std::nullopt;
    }
  }
  return NumElements(shape) * SizeOf(encoding);
}

uint64_t BigEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

uint64_t LittleEndian(std::string_view bytes) {
  return BigEndian(std::string(bytes.rbegin(), bytes.rend()));
}

std::string QuoteFileText(std::string_view text) {
  constexpr size_t kLongest = 200;
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kLongest)),
                      text.size() > kLongest ? "...\"" : "\"");
}

}  // namespace lockstep
