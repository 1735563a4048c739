#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace lockstep {

// Read-only bytes, and whatever keeps them alive. Copies share them.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  bool is_mapped = false;

  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
  // Stops a part that has been read from counting as this process's memory. It stays readable.
  void Release(std::span<const std::byte> part) const;
};

// The whole of a regular file, which must not shrink while it is in use. Throws kBadInput, naming
// the path, if it is missing, unreadable, a folder or a pipe.
SharedBytes MapFile(const std::string& path);

}  // namespace lockstep
