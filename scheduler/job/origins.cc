#include "scheduler/job/origins.h"

namespace lockstep {

std::string Origins::Of(std::string_view key) const {
  while (true) {
    if (const auto found = places_.find(key); found != places_.end()) return found->second;
    const size_t dot = key.rfind('.');
    if (dot == std::string_view::npos) return file_;
    key = key.substr(0, dot);
  }
}

}  // namespace lockstep
