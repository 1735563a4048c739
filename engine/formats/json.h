#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "kernels/base/error.h"

namespace lockstep {

inline constexpr int kDeepestJson = 64;

// Returns the text without any byte order mark. Throws kBadInput, starting with `where`, if it
// nests deeper than kDeepestJson or has more keys than that.
std::string_view CheckJsonLimits(std::string_view text, size_t most_keys, std::string_view where);
// The library's message, without its own code and with no stray bytes.
std::string JsonFault(const std::exception& error);

// An ordered object finds its keys one by one, so it may have fewer.
template <typename Json = nlohmann::json>
Json ParseJson(std::string_view text, std::string_view where) {
  constexpr size_t kMostKeys = std::is_same_v<Json, nlohmann::json> ? 10'000'000 : 50'000;
  try {
    return Json::parse(CheckJsonLimits(text, kMostKeys, where));
  } catch (const typename Json::exception& error) {
    throw BadInput(where, ": this is not JSON: ", JsonFault(error));
  }
}

// The object in a file of up to 128 MiB. Throws kBadInput.
nlohmann::json ReadJsonObject(const std::string& path);
// The same, or an empty one if there is no such file.
nlohmann::json ReadJsonObjectIfAny(const std::string& path);

// Takes null for a key that is left out, as Python's writers mean it.
template <typename T>
T ValueOr(const nlohmann::json& object, const char* key, T fallback) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? std::move(fallback) : found->get<T>();
}

}  // namespace lockstep
