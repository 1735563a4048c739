#pragma once

#include <cstdint>

namespace lockstep::cpu {

// `threads` if work on this many elements repays waking them, else 1. There is nothing in
// between, because OpenMP ends the threads that a smaller team leaves out.
constexpr int ThreadsFor(int threads, int64_t elements) {
  constexpr int64_t kLeastParallelElements = 32768;
  return elements >= kLeastParallelElements ? threads : 1;
}

namespace internal {
using RangeFunction = void (*)(const void* body, int64_t begin, int64_t end, int thread);
void RunOnTeam(int threads, int64_t count, RangeFunction function, const void* body);
}  // namespace internal

// Cuts [0, count) into even ranges, at most one for each thread of the OpenMP pool that oneDNN
// uses too, and calls body(begin, end, thread) on those that are not empty. `thread` is below
// both `threads` and `count`. The body must not throw.
template <typename Body>
void ParallelFor(int threads, int64_t count, const Body& body) {
  if (count <= 0) return;
  if (threads <= 1 || count == 1) {
    body(int64_t{0}, count, 0);
    return;
  }
  const internal::RangeFunction call = [](const void* erased, int64_t begin, int64_t end,
                                          int thread) {
    (*static_cast<const Body*>(erased))(begin, end, thread);
  };
  internal::RunOnTeam(threads, count, call, &body);
}

}  // namespace lockstep::cpu
