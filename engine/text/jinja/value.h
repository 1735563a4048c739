#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/error.h"

// What a template computes with. Operations mean what they do in Python, and throw kBadInput.
namespace lockstep::jinja {

using Json = nlohmann::ordered_json;

inline constexpr size_t kLongestText = size_t{64} << 20;
inline constexpr int64_t kLongestList = 100'000;

// It never changes, so the parts of one share its memory.
class Value {
 public:
  Value() = default;  // Undefined.
  template <typename T>
    requires std::is_constructible_v<Json, T>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): only some types can be moved into JSON.
  Value(T json) : json_(std::make_shared<const Json>(std::move(json))) {}

  bool defined() const { return json_ != nullptr; }
  bool is(bool (Json::*kind)() const noexcept) const { return defined() && (*json_.*kind)(); }
  const Json& json() const;
  const std::string& text() const;
  int64_t integer() const;

  // About the bytes that it holds, with its parts.
  size_t Weight() const;
  bool IsTrue() const;
  std::string Printed() const;
  // A list's elements, an object's keys or a text's characters.
  std::vector<Value> Elements() const;
  // Undefined if there is none.
  Value At(const Value& key) const;
  Value Slice(const Value& begin, const Value& end, const Value& step) const;

 private:
  Value Part(const Json& part) const;

  std::shared_ptr<const Json> json_;
};

// As a part of a new list or object, which must stay within the limits.
Json Nested(const Value& value);
Value ListOf(const std::vector<Value>& values);
Value Operate(std::string_view op, const Value& a, const Value& b);
// As json.dumps, with ensure_ascii off.
std::string Dumps(const Json& json, std::optional<int64_t> indent, int depth = 0);

struct Arguments {
  std::vector<Value> positional;
  std::map<std::string, Value> named;

  // Undefined if it is not given.
  Value Get(size_t position, const std::string& name = "") const;
};

// builtins.cc. Each throws for a name that it does not know.
Value Filter(const std::string& name, const Value& value, const Arguments& arguments);
// Whether the filter takes a text apart, as it does a list.
bool WalksCharacters(std::string_view filter);
bool Test(const std::string& name, const Value& value, const Arguments& arguments);
Value Method(const std::string& name, const Value& value, const Arguments& arguments);
// `today` is as YYYY-MM-DD.
Value Function(const std::string& name, const Arguments& arguments, const std::string& today);

Error Unsupported(std::string_view kind, std::string_view name);

}  // namespace lockstep::jinja
