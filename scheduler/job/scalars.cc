#include "scheduler/job/scalars.h"

#include <cmath>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"

namespace lockstep {
namespace {

std::string WithoutDigitSeparators(std::string_view text) {
  std::string digits;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool separates = text[i] == '_' && i > 0 && i + 1 < text.size() &&
                           absl::ascii_isdigit(text[i - 1]) && absl::ascii_isdigit(text[i + 1]);
    if (!separates) digits += text[i];
  }
  return digits;
}

std::string VariableValue(std::string_view name, const Place& place) {
  const char* value = std::getenv(std::string(name).c_str());
  if (value == nullptr)
    throw place.Refuse("the environment variable ", Quoted(name), " is not set");
  return value;
}

}  // namespace

std::optional<double> ParseNumber(std::string_view text) {
  double value = 0;
  if (!absl::SimpleAtod(WithoutDigitSeparators(text), &value) || !std::isfinite(value)) return {};
  return value;
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  const std::string digits = WithoutDigitSeparators(text);
  int64_t value = 0;
  if (absl::SimpleAtoi(digits, &value)) return value;
  if (digits.starts_with("0x") && absl::SimpleHexAtoi(digits, &value)) return value;
  constexpr double kExactBelow = 0x1p53;
  const std::optional<double> number = ParseNumber(digits);
  if (!number || std::trunc(*number) != *number || std::abs(*number) >= kExactBelow) return {};
  return static_cast<int64_t>(*number);
}

std::optional<bool> ParseBool(std::string_view text) {
  const std::string word = absl::AsciiStrToLower(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return {};
}

std::optional<double> ParseSeconds(std::string_view text) {
  absl::Duration duration;
  if (const std::optional<double> seconds = ParseNumber(text)) {
    duration = absl::Seconds(*seconds);
  } else if (!absl::ParseDuration(absl::StrReplaceAll(text, {{" ", ""}}), &duration)) {
    return {};
  }
  return absl::ToDoubleSeconds(duration);
}

std::string SecondsText(double seconds) { return absl::FormatDuration(absl::Seconds(seconds)); }

std::optional<Interval> ParseInterval(std::string_view text) {
  if (const std::optional<int64_t> steps = ParseInteger(text))
    return *steps > 0 ? std::optional(Interval{.steps = steps}) : std::nullopt;
  const std::optional<double> seconds = ParseNumber(text) ? std::nullopt : ParseSeconds(text);
  return seconds > 0 ? std::optional(Interval{.seconds = seconds}) : std::nullopt;
}

std::optional<double> ParseBytes(std::string_view text) {
  const size_t end = text.find_last_of("0123456789.") + 1;
  const std::optional<double> number = ParseNumber(text.substr(0, end));
  const std::string unit = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(end)));
  if (!number || unit.empty() || unit == "b") return number;
  const size_t power = std::string_view("kmgt").find(unit[0]) + 1;
  const std::string rest = unit.substr(1);
  if (power == 0 || (!rest.empty() && rest != "i" && rest != "ib" && rest != "b")) return {};
  return std::floor(*number * std::pow(rest == "b" ? 1000 : 1024, power));
}

std::string ExactBytesText(double bytes) {
  std::string_view unit;
  for (const std::string_view larger : {"KiB", "MiB", "GiB", "TiB"}) {
    if (bytes == 0 || std::fmod(bytes, 1024) != 0) break;
    bytes /= 1024;
    unit = larger;
  }
  return absl::StrFormat("%.16g%s", bytes, unit);
}

std::string ExpandVariables(std::string_view text, const Place& place) {
  std::string expanded;
  while (!text.empty()) {
    size_t used = 1;
    if (text.starts_with("$${")) {
      expanded += "${";
      used = 3;
    } else if (text.starts_with("${")) {
      const size_t close = text.find('}');
      if (close == std::string_view::npos) throw place.Refuse(Quoted(text), " lacks its }");
      expanded += VariableValue(text.substr(2, close - 2), place);
      used = close + 1;
    } else {
      expanded += text.front();
    }
    if (expanded.size() > kMaxYamlBytes) throw place.Refuse("this value expands past 1 MiB");
    text.remove_prefix(used);
  }
  return expanded;
}

std::string EscapeVariables(std::string_view text) {
  return absl::StrReplaceAll(text, {{"${", "$${"}});
}

std::string AbsolutePath(std::string_view path, const std::string& folder, const Place& place) {
  constexpr size_t kLongestPath = 4096;
  if (path.size() > kLongestPath) throw place.Refuse("the path ", Quoted(path), " is too long");
  std::string expanded(path);
  if (path == "~" || path.starts_with("~/")) expanded.replace(0, 1, VariableValue("HOME", place));
  std::filesystem::path result;
  for (const std::filesystem::path& part : std::filesystem::path(folder) / expanded) {
    // Above a link is its target's parent, which only the system can find.
    std::error_code ignored;
    if (part == ".." && result.filename() != ".." && !is_symlink(result, ignored)) {
      result = result.parent_path();
    } else if (!part.empty() && part != ".") {
      result /= part;
    }
  }
  return result.string();
}

bool LiesIn(std::string_view path, std::string_view folder) {
  return folder == "/" || path == folder ||
         (path.starts_with(folder) && path[folder.size()] == '/');
}

}  // namespace lockstep
