#include "kernels/cpu/simd/parallel_for.h"

#include <gtest/gtest.h>

#include <atomic>
#include <random>
#include <vector>

namespace lockstep::cpu {
namespace {

TEST(ParallelShare, CoversEveryIndexOnceInWholeGrains) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const int threads = 1 + static_cast<int>(seed / 50);
    const auto count = static_cast<int64_t>(random() % (seed % 2 == 0 ? 8 : 3000));
    const auto grain = static_cast<int64_t>(1 + random() % 7);
    std::vector<std::atomic<int>> visits(count);
    ParallelShare(threads, count, grain, [&](int64_t begin, int64_t end, int thread) {
      EXPECT_LT(begin, end);
      EXPECT_EQ(begin % grain, 0);
      EXPECT_LT(thread, std::min<int64_t>(threads, count));
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    for (const std::atomic<int>& times : visits) ASSERT_EQ(times, 1) << seed;
  }
}

TEST(ParallelShare, OthersFinishTheRangeOfAThreadThatIsHeldUp) {
  constexpr int64_t kCount = 600;
  std::atomic<int64_t> done = 0;
  int64_t done_by_first = 0;
  ParallelShare(2, kCount, 1, [&](int64_t begin, int64_t end, int thread) {
    done += end - begin;
    done.notify_all();
    if (thread != 0) return;
    done_by_first += end - begin;
    for (int64_t seen = done; seen < kCount; seen = done) done.wait(seen);
  });
  EXPECT_LT(done_by_first, kCount / 4);
}

}  // namespace
}  // namespace lockstep::cpu
