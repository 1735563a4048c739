#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace lockstep::cpu {

// Memory that will soon be needed. Code that is busy computing in cache fetches it a little at a
// time, so that computing and waiting for memory overlap. Hardware does not look that far ahead.
class Lookahead {
 public:
  static constexpr int64_t kLineBytes = 64;

  // Ignored when the list is full. The memory need not exist.
  void Add(const void* start, int64_t bytes) {
    if (end_ < runs_.size()) runs_[end_++] = {static_cast<const std::byte*>(start), bytes};
  }
  void Clear() { next_ = end_ = 0; }

  void Fetch(int64_t lines) {
    for (; next_ < end_; ++next_) {
      auto [address, bytes] = runs_[next_];
      for (; bytes > 0; address += kLineBytes, bytes -= kLineBytes) {
        if (lines-- == 0) {
          runs_[next_] = {address, bytes};
          return;
        }
        __builtin_prefetch(address);
      }
    }
  }

 private:
  struct Run {
    const std::byte* address;
    int64_t bytes;
  };

  std::array<Run, 256> runs_ = {};
  size_t next_ = 0;
  size_t end_ = 0;
};

}  // namespace lockstep::cpu
