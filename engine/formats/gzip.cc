#include "engine/formats/gzip.h"

#include <libdeflate.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

#include "engine/formats/stored_array.h"
#include "kernels/base/error.h"
#include "kernels/base/host_memory.h"

namespace lockstep {
namespace {

constexpr std::string_view kGzipMagic = "\x1F\x8B";
constexpr int64_t kInflatedAlignment = 64;

// The trailer gives the last member's size. In a truncated file it is noise, hence the cap.
size_t GuessInflatedSize(std::string_view gzip) {
  constexpr size_t kTrailerField = 4;
  constexpr size_t kLikelyRatio = 16;
  const size_t stated =
      LittleEndian(gzip.substr(gzip.size() - std::min(gzip.size(), kTrailerField)));
  return std::min<size_t>(std::clamp(stated, gzip.size(), gzip.size() * kLikelyRatio),
                          kMaxInflatedBytes);
}

}  // namespace

std::string Deflate(std::string_view bytes) {
  constexpr int kLevel = 3;
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> deflater(
      libdeflate_alloc_compressor(kLevel), libdeflate_free_compressor);
  if (!deflater) throw Failure("out of memory");
  std::string gzip(libdeflate_gzip_compress_bound(deflater.get(), bytes.size()), '\0');
  gzip.resize(libdeflate_gzip_compress(deflater.get(), bytes.data(), bytes.size(), gzip.data(),
                                       gzip.size()));
  return gzip;
}

// libdeflate is much faster than zlib, but needs room for a whole member at once.
SharedBytes Inflate(std::string_view gzip, const std::string& path) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw Failure(path, ": out of memory");
  size_t capacity = GuessInflatedSize(gzip);
  HostMemory memory = AllocateHostMemory(static_cast<int64_t>(capacity), kInflatedAlignment);
  size_t size = 0;
  // Archivers may pad the last member with zeros.
  while (gzip.find_first_not_of('\0') != std::string_view::npos) {
    size_t consumed = 0;
    size_t produced = 0;
    const libdeflate_result result = libdeflate_gzip_decompress_ex(
        inflater.get(), gzip.data(), gzip.size(), static_cast<std::byte*>(memory.get()) + size,
        capacity - size, &consumed, &produced);
    if (result == LIBDEFLATE_SUCCESS) {
      gzip.remove_prefix(consumed);
      size += produced;
    } else if (result != LIBDEFLATE_INSUFFICIENT_SPACE) {
      throw BadInput(path, ": the gzip data is truncated or corrupt. Fetch the file again");
    } else if (capacity == kMaxInflatedBytes) {
      throw BadInput(path, ": it inflates to over ", kMaxInflatedBytes >> 30,
                     " GiB. Run gunzip on it, so that it can be memory-mapped");
    } else {
      capacity = std::min<size_t>(capacity * 4, kMaxInflatedBytes);
      HostMemory larger = AllocateHostMemory(static_cast<int64_t>(capacity), kInflatedAlignment);
      std::memcpy(larger.get(), memory.get(), size);
      memory = std::move(larger);
    }
  }
  const std::span bytes(static_cast<const std::byte*>(memory.get()), size);
  return {bytes, std::move(memory)};
}

SharedBytes MapOrInflateFile(const std::string& path) {
  SharedBytes file = MapFile(path);
  return file.text().starts_with(kGzipMagic) ? Inflate(file.text(), path) : file;
}

}  // namespace lockstep
