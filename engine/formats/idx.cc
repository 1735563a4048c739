#include "engine/formats/idx.h"

#include <optional>
#include <string_view>
#include <utility>

#include "engine/formats/gzip.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

// The header is a word of two zeros, the type and the rank, then a word for each size.
constexpr size_t kIdxWord = 4;

std::optional<Encoding> IdxEncoding(uint64_t code) {
  switch (code) {
    case 0x08:
      return Encoding::kU8;
    case 0x09:
      return Encoding::kI8;
    case 0x0B:
      return Encoding::kI16;
    case 0x0C:
      return Encoding::kI32;
    case 0x0D:
      return Encoding::kF32;
    case 0x0E:
      return Encoding::kF64;
    default:
      return std::nullopt;
  }
}

}  // namespace

StoredArray OpenIdx(const std::string& path) {
  SharedBytes file = MapOrInflateFile(path);
  const std::string_view text = file.text();
  const auto need_header = [&](size_t bytes) {
    if (text.size() < bytes) throw BadInput(path, ": the file is truncated inside its idx header");
  };
  need_header(kIdxWord);
  const std::optional<Encoding> encoding = IdxEncoding(BigEndian(text.substr(0, 3)));
  const size_t rank = static_cast<uint8_t>(text[3]);
  if (!encoding || rank > kMaxStoredRank) {
    throw BadInput(path, ": this is not an idx file. Check data.format");
  }
  const size_t header_bytes = kIdxWord * (1 + rank);
  need_header(header_bytes);
  StoredArray array = {.path = path, .encoding = *encoding, .big_endian = true};
  for (size_t at = kIdxWord; at < header_bytes; at += kIdxWord) {
    array.shape.push_back(static_cast<int64_t>(BigEndian(text.substr(at, kIdxWord))));
  }
  array.SetData(std::move(file), header_bytes);
  return array;
}

}  // namespace lockstep
