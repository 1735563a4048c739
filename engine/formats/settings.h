#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/error.h"

namespace lockstep {

// An object in a JSON file of settings, such as a model's config.json. A key that is null counts as
// left out. A value of the wrong kind throws kBadInput, naming the file and the key.
class Settings {
 public:
  explicit Settings(const std::string& path);

  bool Has(const std::string& key) const;
  std::vector<std::string> Keys() const;
  // Both empty if it is left out.
  Settings Section(const std::string& key) const;
  std::vector<std::string> Texts(const std::string& key) const;

  // From 1 to `most`.
  int64_t Size(const std::string& key, int64_t fallback, int64_t most = 10'000'000) const;
  std::vector<int64_t> Sizes(const std::string& key, int64_t most) const;
  // One of `count` places. As in Python, a negative one counts from the end.
  std::optional<int64_t> Index(const std::string& key, int64_t count) const;
  double Positive(const std::string& key, double fallback) const;
  double Rate(const std::string& key, double fallback) const;  // From 0 to below 1.
  bool Flag(const std::string& key, bool fallback) const;
  std::string Text(const std::string& key, const std::string& fallback) const;

  // Throws unless it is left out, or is that JSON value: Lockstep computes no other.
  void Require(const std::string& key, std::string_view value) const;
  Error Unsupported(const std::string& key, std::string_view advice = "") const;

  const nlohmann::json& json() const { return *json_; }

 private:
  const nlohmann::json* Find(const std::string& key) const;
  Error Refusal(const std::string& key, std::string_view why) const;

  std::string path_;
  std::string prefix_;  // Of its keys, in messages.
  std::shared_ptr<const nlohmann::json> json_;
};

}  // namespace lockstep
