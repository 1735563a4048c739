#include "engine/formats/sha256.h"

#include <openssl/evp.h>

#include <memory>

#include "absl/strings/escaping.h"
#include "kernels/base/error.h"
#include "kernels/base/file/mapped_file.h"

namespace lockstep {
namespace {

std::string DigestOf(const SharedBytes& file) {
  constexpr size_t kChunk = size_t{1} << 20;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!state || EVP_DigestInit(state.get(), EVP_sha256()) != 1) throw Failure("SHA-256 is missing");
  for (size_t at = 0; at < file.bytes.size(); at += kChunk) {
    const auto chunk = file.bytes.subspan(at, std::min(kChunk, file.bytes.size() - at));
    EVP_DigestUpdate(state.get(), chunk.data(), chunk.size());
    file.Release(chunk);
  }
  std::string digest(EVP_MD_get_size(EVP_sha256()), '\0');
  EVP_DigestFinal(state.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return absl::BytesToHexString(digest);
}

}  // namespace

std::string Sha256(std::string_view bytes) { return DigestOf({std::as_bytes(std::span(bytes))}); }

std::string Sha256OfFile(const std::string& path) { return DigestOf(MapFile(path)); }

}  // namespace lockstep
