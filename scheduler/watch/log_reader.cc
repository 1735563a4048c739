#include "scheduler/watch/log_reader.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace lockstep {
namespace {

constexpr std::string_view kTimePattern = "0000-00-00 00:00:00.000";

bool StartsWithTime(std::string_view line) {
  return std::ranges::equal(line.substr(0, kTimePattern.size()), kTimePattern,
                            [](char given, char wanted) {
                              return wanted == '0' ? absl::ascii_isdigit(given) : given == wanted;
                            });
}

}  // namespace

std::string LogReader::TakeLines(bool with_unfinished) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
    if (entry.path().extension() == ".log" && entry.is_regular_file(ignored))
      places_.try_emplace(entry.path().stem());
  }
  std::vector<std::pair<std::string, std::string>> timed_lines;
  for (auto& [name, place] : places_) {
    std::ifstream log(absl::StrCat(folder_, "/", name, ".log"), std::ios::binary);
    log.seekg(place.offset);
    for (std::string line; std::getline(log, line) && (with_unfinished || !log.eof());) {
      place.offset += std::ssize(line) + (log.eof() ? 0 : 1);
      if (StartsWithTime(line)) place.time = line.substr(0, kTimePattern.size());
      timed_lines.emplace_back(place.time, absl::StrCat("[", name, "] ", line, "\n"));
    }
  }
  std::ranges::stable_sort(timed_lines, {}, &std::pair<std::string, std::string>::first);
  std::string text;
  for (const auto& [time, line] : timed_lines) text += line;
  return text;
}

}  // namespace lockstep
