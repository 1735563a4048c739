#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace lockstep {

using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>>;

// The constants of one use of an op, by name. Reading one that is missing or of another type
// throws.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries) : entries_(entries) {}

  bool Has(std::string_view name) const;
  int64_t Int(std::string_view name) const;
  double Real(std::string_view name) const;  // An integer reads as a real too.
  const std::string& Text(std::string_view name) const;
  const std::vector<int64_t>& Ints(std::string_view name) const;

  void Set(std::string_view name, Attribute value);
  const std::vector<Entry>& entries() const { return entries_; }

  bool operator==(const Attributes&) const = default;

 private:
  template <typename T>
  const T* Find(std::string_view name) const;
  template <typename T>
  const T& Get(std::string_view name, std::string_view kind) const;

  std::vector<Entry> entries_;
};

}  // namespace lockstep
