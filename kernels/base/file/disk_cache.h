#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

// Results that are slow to make, as files in a folder of $LOCKSTEP_CACHE, or of lockstep in the
// user's cache folder. Processes and threads may share it. A file that is damaged or missing, or a
// folder that cannot be written, costs only time.
class DiskCache {
 public:
  explicit DiskCache(std::string_view folder);

  const std::string& folder() const { return folder_; }  // Empty if the user has none.

  // `key` must hold all that the result depends on.
  std::optional<std::string> Find(std::string_view key) const;
  void Store(std::string_view key, std::string_view result) const;
  std::string FindOrMake(std::string_view key, const std::function<std::string()>& make) const;

  // 16 hexadecimal digits. It tells accidents apart, and is no defence against forgery.
  static std::string Digest(std::string_view bytes);

 private:
  std::string folder_;
};

}  // namespace lockstep
