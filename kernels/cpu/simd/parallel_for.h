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
void ShareInTeam(int threads, int64_t count, int64_t grain, RangeFunction function,
                 const void* body);

template <typename Body>
void CallBody(const void* body, int64_t begin, int64_t end, int thread) {
  (*static_cast<const Body*>(body))(begin, end, thread);
}
}  // namespace internal

// Cuts [0, count) into even ranges, at most one for each thread of the OpenMP pool that oneDNN
// uses too, and calls body(begin, end, thread) on those that are not empty. `thread` is below
// both `threads` and `count`. The body must not throw.
template <typename Body>
void ParallelFor(int threads, int64_t count, const Body& body) {
  if (count <= 0) return;
  if (threads <= 1 || count == 1) return body(int64_t{0}, count, 0);
  internal::RunOnTeam(threads, count, internal::CallBody<Body>, &body);
}

// The same, for a body whose results depend neither on its ranges nor on the thread. Each thread
// goes through its range in several calls, and then helps with the others', since cores that are
// shared, or of different kinds, do not keep pace. Every range starts at a multiple of `grain`.
template <typename Body>
void ParallelShare(int threads, int64_t count, int64_t grain, const Body& body) {
  if (count <= 0) return;
  if (threads <= 1 || count <= grain) return body(int64_t{0}, count, 0);
  internal::ShareInTeam(threads, count, grain, internal::CallBody<Body>, &body);
}

}  // namespace lockstep::cpu
