#include "engine/graph/attributes.h"

#include <algorithm>

#include "kernels/base/error.h"

namespace lockstep {

template <typename T>
const T* Attributes::Find(std::string_view name) const {
  for (const auto& [key, value] : entries_) {
    if (key == name) return std::get_if<T>(&value);
  }
  return nullptr;
}

template <typename T>
const T& Attributes::Get(std::string_view name, std::string_view kind) const {
  if (const T* value = Find<T>(name)) return *value;
  throw BadInput("needs the attribute \"", name, "\", ", kind);
}

bool Attributes::Has(std::string_view name) const {
  return std::any_of(entries_.begin(), entries_.end(),
                     [&](const Entry& entry) { return entry.first == name; });
}

int64_t Attributes::Int(std::string_view name) const { return Get<int64_t>(name, "an integer"); }

double Attributes::Real(std::string_view name) const {
  if (const auto* value = Find<int64_t>(name)) return static_cast<double>(*value);
  return Get<double>(name, "a number");
}

const std::string& Attributes::Text(std::string_view name) const {
  return Get<std::string>(name, "a string");
}

const std::vector<int64_t>& Attributes::Ints(std::string_view name) const {
  return Get<std::vector<int64_t>>(name, "a list of integers");
}

void Attributes::Set(std::string_view name, Attribute value) {
  for (auto& [key, old] : entries_) {
    if (key == name) {
      old = std::move(value);
      return;
    }
  }
  entries_.emplace_back(name, std::move(value));
}

}  // namespace lockstep
