#include "engine/formats/json.h"

#include <filesystem>

#include "absl/strings/strip.h"
#include "kernels/base/file/mapped_file.h"

namespace lockstep {

std::string_view CheckJsonLimits(std::string_view text, size_t most_keys, std::string_view where) {
  int depth = 0;
  size_t keys = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      i += c == '\\' ? 1 : 0;
    } else if ((c == '[' || c == '{') && ++depth > kDeepestJson) {
      throw BadInput(where, ": its JSON nests over ", kDeepestJson, " deep");
    } else if (c == ':' && ++keys > most_keys) {
      throw BadInput(where, ": its JSON has over ", most_keys, " keys");
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return absl::StripPrefix(text, "\xEF\xBB\xBF");
}

std::string JsonFault(const std::exception& error) {
  constexpr size_t kLongest = 200;
  std::string_view text = error.what();
  text.remove_prefix(std::min(text.find("] ") + 2, text.size()));
  absl::ConsumePrefix(&text, "parse error at line 1, ");
  text = text.substr(0, std::min(text.find("; last read"), kLongest));
  std::string fault(text);
  std::ranges::replace_if(fault, [](char c) { return c < ' ' || c > '~'; }, '?');
  return fault;
}

nlohmann::json ReadJsonObject(const std::string& path) {
  constexpr size_t kLargest = size_t{128} << 20;
  const SharedBytes file = MapFile(path);
  if (file.bytes.size() > kLargest)
    throw BadInput(path, ": a JSON file may have ", kLargest >> 20, " MiB at most");
  if (file.text().starts_with("version https://git-lfs"))
    throw BadInput(path, ": this is a Git LFS pointer. Run git lfs pull");
  nlohmann::json json = ParseJson(file.text(), path);
  if (!json.is_object()) throw BadInput(path, ": it must hold a JSON object");
  return json;
}

nlohmann::json ReadJsonObjectIfAny(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) ? ReadJsonObject(path) : nlohmann::json::object();
}

}  // namespace lockstep
