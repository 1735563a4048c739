#include "kernels/cpu/simd/parallel_for.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>
#include <span>

#include "kernels/base/rounding.h"

namespace lockstep::cpu::internal {
namespace {

struct Pieces {
  int32_t begin = 0;
  int32_t end = 0;
};

// What is left of one thread's range. Its owner takes from the front, and helpers from the back,
// so most data stays with the core that had it in the kernel before.
class alignas(128) Backlog {
 public:
  void Reset(Pieces pieces) { left_.store(pieces, std::memory_order_relaxed); }

  std::optional<Pieces> Take(bool from_front) {
    Pieces left = left_.load(std::memory_order_relaxed);
    while (left.begin < left.end) {
      const int32_t size = (left.end - left.begin + 2) / 3;
      const int32_t cut = from_front ? left.begin + size : left.end - size;
      const Pieces front = {left.begin, cut};
      const Pieces back = {cut, left.end};
      if (left_.compare_exchange_weak(left, from_front ? back : front, std::memory_order_relaxed))
        return from_front ? front : back;
    }
    return std::nullopt;
  }

 private:
  std::atomic<Pieces> left_;
};

// The calling thread's, so that a step allocates nothing.
std::span<Backlog> Backlogs(int count) {
  thread_local std::unique_ptr<Backlog[]> backlogs;
  thread_local int capacity = 0;
  if (count > capacity) backlogs = std::make_unique<Backlog[]>(capacity = count);
  return {backlogs.get(), static_cast<size_t>(count)};
}

}  // namespace

void ShareInTeam(int threads, int64_t count, int64_t grain, RangeFunction function,
                 const void* body) {
  constexpr int64_t kMostPiecesEach = 32;
  const int64_t grains = DivideUp(count, grain);
  const auto pieces = static_cast<int32_t>(std::min(grains, kMostPiecesEach * threads));
  const int owners = std::min(threads, pieces);
  const std::span<Backlog> backlogs = Backlogs(owners);
  for (int i = 0; i < owners; ++i)
    backlogs[i].Reset({pieces * i / owners, pieces * (i + 1) / owners});
  const auto bound = [&](int32_t piece) {
    return std::min(count, grains * piece / pieces * grain);
  };
#pragma omp parallel num_threads(threads)
  {
    const int thread = omp_get_thread_num();
    for (int turn = 0; thread < owners && turn < owners; ++turn) {
      Backlog& backlog = backlogs[(thread + turn) % owners];
      while (const std::optional<Pieces> taken = backlog.Take(/*from_front=*/turn == 0))
        function(body, bound(taken->begin), bound(taken->end), thread);
    }
  }
}

void RunOnTeam(int threads, int64_t count, RangeFunction function, const void* body) {
#pragma omp parallel num_threads(threads)
  {
    // OpenMP may grant fewer threads than were asked for.
    const int64_t parts = std::min<int64_t>(omp_get_num_threads(), count);
    const int thread = omp_get_thread_num();
    if (thread < parts) {
      function(body, count * thread / parts, count * (thread + 1) / parts, thread);
    }
  }
}

}  // namespace lockstep::cpu::internal
