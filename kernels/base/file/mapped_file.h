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

  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
};

// The whole of a regular file, which must not shrink while it is in use. Throws kBadInput, naming
// the path, if it is missing, unreadable, a folder or a pipe.
SharedBytes MapFile(const std::string& path);

}  // namespace lockstep
