#include "kernels/base/file/disk_cache.h"

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "kernels/base/error.h"
#include "kernels/base/file/atomic_file.h"

namespace lockstep {
namespace {

std::string CacheRoot() {
  for (const auto& [variable, rest] : {std::pair{"LOCKSTEP_CACHE", ""},
                                       {"XDG_CACHE_HOME", "/lockstep"},
                                       {"HOME", "/.cache/lockstep"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return absl::StrCat(value, rest);
  }
  return "";
}

}  // namespace

DiskCache::DiskCache(std::string_view folder) : folder_(CacheRoot()) {
  if (!folder_.empty()) absl::StrAppend(&folder_, "/", folder);
}

// A file holds the whole key, the result, and the result's digest.
std::optional<std::string> DiskCache::Find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string name = Digest(key);
  std::ostringstream file;
  file << std::ifstream(absl::StrCat(folder_, "/", name), std::ios::binary).rdbuf();
  const std::string_view stored = file.view();
  if (!stored.starts_with(key) || stored.size() < key.size() + name.size()) return std::nullopt;
  const std::string_view result =
      stored.substr(key.size(), stored.size() - key.size() - name.size());
  return stored.ends_with(Digest(result)) ? std::optional<std::string>(result) : std::nullopt;
}

void DiskCache::Store(std::string_view key, std::string_view result) const {
  if (folder_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  try {
    ReplaceFile(absl::StrCat(folder_, "/", Digest(key)), absl::StrCat(key, result, Digest(result)));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next process makes it again.
  }
}

std::string DiskCache::FindOrMake(std::string_view key,
                                  const std::function<std::string()>& make) const {
  if (std::optional<std::string> known = Find(key)) return *std::move(known);
  std::string result = make();
  Store(key, result);
  return result;
}

std::string DiskCache::Digest(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a.
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

}  // namespace lockstep
