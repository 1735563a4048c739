#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

namespace lockstep {

// Reads the growing logs of a folder as one.
class LogReader {
 public:
  explicit LogReader(std::string folder) : folder_(std::move(folder)) {}

  // The lines that are new since the last call, in order of time, each after its log's name. A last
  // line with no newline is left for later, unless `with_unfinished`.
  std::string TakeLines(bool with_unfinished);

 private:
  struct Place {
    int64_t offset = 0;
    std::string time;  // Of the last line that had one. A crash's stack has none.
  };

  std::string folder_;
  std::map<std::string, Place> places_;  // By log.
};

}  // namespace lockstep
