#include "engine/formats/token_file.h"

#include <array>
#include <string_view>
#include <utility>

#include "engine/formats/npy.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

// llm.c's header is 256 words of 32 bits, starting with the magic, the version and the count.
struct LlmcKind {
  uint64_t magic;
  uint64_t version;
  Encoding encoding;
};
constexpr std::array<LlmcKind, 2> kLlmcKinds = {
    {{20240520, 1, Encoding::kU16}, {20240801, 7, Encoding::kU32}}};
constexpr size_t kLlmcWord = 4;
constexpr size_t kLlmcHeaderBytes = 256 * kLlmcWord;

uint64_t LlmcWord(const SharedBytes& file, size_t index) {
  return LittleEndian(file.text().substr(index * kLlmcWord, kLlmcWord));
}

StoredArray TokenArray(const std::string& path, SharedBytes file, size_t header_bytes,
                       Encoding encoding, uint64_t count) {
  StoredArray array = {.path = path, .encoding = encoding, .shape = {static_cast<int64_t>(count)}};
  array.SetData(std::move(file), header_bytes);
  return array;
}

StoredArray LlmcTokens(const std::string& path, const SharedBytes& file, const LlmcKind& kind) {
  if (file.bytes.size() < kLlmcHeaderBytes) {
    throw BadInput(path, ": the file is truncated inside its llm.c header");
  }
  if (LlmcWord(file, 1) != kind.version) {
    throw BadInput(path, ": its llm.c header has version ", LlmcWord(file, 1), ", but only ",
                   kind.version, " is known for the magic number ", kind.magic);
  }
  return TokenArray(path, file, kLlmcHeaderBytes, kind.encoding, LlmcWord(file, 2));
}

}  // namespace

StoredArray OpenTokenFile(const std::string& path) {
  const SharedBytes file = MapFile(path);
  for (const LlmcKind& kind : kLlmcKinds) {
    if (LlmcWord(file, 0) == kind.magic) return LlmcTokens(path, file, kind);
  }
  if (file.text().starts_with(kNpyMagic)) {
    throw BadInput(path, ": this is an npy file, whose header would be read as tokens. Use ",
                   "data.format npy, or write the array as uint16 with tofile");
  }
  if (file.bytes.size() % sizeof(uint16_t) != 0) {
    throw BadInput(path, ": it has no llm.c header, and its ", file.bytes.size(),
                   " bytes are not a whole number of uint16 tokens. It is truncated, or it is ",
                   "text and needs data.format text");
  }
  return TokenArray(path, file, 0, Encoding::kU16, file.bytes.size() / sizeof(uint16_t));
}

StoredArray OpenByteTokens(const std::string& path) {
  const SharedBytes file = MapFile(path);
  return TokenArray(path, file, 0, Encoding::kU8, file.bytes.size());
}

}  // namespace lockstep
