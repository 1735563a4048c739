#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/error.h"

namespace lockstep {

inline constexpr size_t kMaxYamlBytes = size_t{1} << 20;  // Before and after aliases expand.
inline constexpr size_t kMaxYamlDepth = 64;

struct Place {
  std::string_view file;  // Empty for the command line.
  int line = 0;           // From 1; 0 for the whole file.
  int column = 0;

  bool on_command_line() const { return file.empty(); }
  std::string ToString() const;

  template <typename... Parts>
  Error Refuse(const Parts&... parts) const {
    return BadInput(ToString(), ": ", parts...);
  }
};

// A YAML value. Aliases share their anchor's node, so a node never changes once it is built.
struct YamlNode {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };

  // A key with its value, or an item of a list, which has no key.
  struct Entry {
    std::string key;
    Place place;
    std::shared_ptr<const YamlNode> value;
  };

  Kind kind = Kind::kNull;
  std::string text;  // Of a scalar. The key that takes it decides its type.
  std::vector<Entry> entries;

  const Entry* Find(std::string_view key) const;
  // For messages: the quoted text, "a list", "a map" or "null".
  std::string Describe() const;
};

// Parses one document, with aliases and merge keys resolved; none gives a null node. Refuses
// duplicate keys, and anything past the limits above. `file` must outlive the result.
YamlNode::Entry ParseYaml(const std::string& text, std::string_view file);

// Users' text in quotes, shortened and with control characters escaped.
std::string Quoted(std::string_view text);

}  // namespace lockstep
