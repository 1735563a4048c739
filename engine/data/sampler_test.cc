#include "engine/data/sampler.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "engine/data/permutation.h"
#include "engine/data/test_data.h"
#include "gmock/gmock.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<int64_t> SamplesOfEpoch(const Sampler& sampler, int64_t epoch) {
  std::vector<int64_t> all;
  std::vector<int64_t> batch;
  for (int64_t i = 1; i <= sampler.steps_per_epoch(); ++i) {
    const int64_t step = epoch * sampler.steps_per_epoch() + i;
    sampler.Indices(step, {0, sampler.BatchSize(step)}, batch);
    all.insert(all.end(), batch.begin(), batch.end());
  }
  return all;
}

template <typename Key>
double ChiSquare(const std::map<Key, int>& counts, double expected) {
  double sum = 0;
  for (const auto& [key, count] : counts) sum += (count - expected) * (count - expected) / expected;
  return sum;
}

TEST(Sampler, EachEpochHoldsEverySampleOnce) {
  for (int64_t size : {1, 2, 3, 101, 255, 256, 257, 513, 60000}) {
    std::vector<int64_t> samples = SamplesOfEpoch(Sampler::ForTraining({}, size, 10, size), 2);
    std::sort(samples.begin(), samples.end());
    std::vector<int64_t> expected(size);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(samples, expected);
  }
}

TEST(Sampler, TheOrderDependsOnTheSeedAndEpochButNotTheBatch) {
  const std::vector<int64_t> order = SamplesOfEpoch(Sampler::ForTraining({}, 50, 7, 1), 0);
  EXPECT_EQ(SamplesOfEpoch(Sampler::ForTraining({}, 50, 9, 1), 0), order);
  EXPECT_NE(SamplesOfEpoch(Sampler::ForTraining({}, 50, 7, 2), 0), order);
  EXPECT_NE(SamplesOfEpoch(Sampler::ForTraining({}, 50, 7, 1), 1), order);
  EXPECT_THAT(SamplesOfEpoch(Sampler::ForTraining({.shuffle = false}, 3, 2, 1), 4),
              ElementsAre(0, 1, 2));
}

TEST(Sampler, KnowsTheBatchSizesOfARun) {
  const Sampler sampler = Sampler::ForTraining({}, 101, 10, 0);
  EXPECT_EQ(sampler.steps_per_epoch(), 11);
  EXPECT_THAT(sampler.BatchSizes(10), ElementsAre(10));
  EXPECT_THAT(sampler.BatchSizes(12), ElementsAre(10, 1));
  EXPECT_THAT(Sampler::ForTraining({}, 4, INT64_MAX, 0).BatchSizes(9), ElementsAre(4));
}

TEST(Sampler, DropLastLeavesOutOtherSamplesEachEpoch) {
  const Sampler sampler = Sampler::ForTraining({.drop_last = true}, 11, 4, 0);
  EXPECT_THAT(sampler.BatchSizes(100), ElementsAre(4));
  std::set<int64_t> seen;
  for (int epoch = 0; epoch < 10; ++epoch) {
    const std::vector<int64_t> samples = SamplesOfEpoch(sampler, epoch);
    EXPECT_EQ(samples.size(), 8U);
    seen.insert(samples.begin(), samples.end());
  }
  EXPECT_EQ(seen.size(), 11U);
  EXPECT_THAT(ErrorOf([] { Sampler::ForTraining({.drop_last = true}, 3, 4, 0); }),
              HasSubstr("only 3 samples"));
}

TEST(Sampler, EvaluationTakesTheFirstSamplesOnceInOrder) {
  EXPECT_THAT(SamplesOfEpoch(Sampler::ForEvaluation(9, 2, 3), 0), ElementsAre(0, 1, 2));
  EXPECT_THAT(SamplesOfEpoch(Sampler::ForEvaluation(3, 2, 9), 0), ElementsAre(0, 1, 2));
}

// The bounds below are passed by a true shuffle more than 9,999 times in 10,000.
TEST(Permutation, EveryOrderOfFiveIsEquallyLikely) {
  std::map<std::vector<int64_t>, int> counts;
  for (int epoch = 0; epoch < 6000; ++epoch) {
    const Permutation order(5, 0, epoch);
    ++counts[{order(0), order(1), order(2), order(3), order(4)}];
  }
  EXPECT_EQ(counts.size(), 120U);
  EXPECT_LT(ChiSquare(counts, 50), 190);
}

TEST(Permutation, NeighboursLandIndependentlyInLargeSets) {
  for (int64_t size : {60'000LL, 5'000'000'000'000LL}) {
    const Permutation order(size, 3, 0);
    std::map<int64_t, int> regions;
    std::map<int64_t, int> last_digits;
    for (int64_t i = 0; i < 20'000; i += 2) {
      ++regions[order(i) * 10 / size * 10 + order(i + 1) * 10 / size];
      ++last_digits[order(i) % 10 * 10 + order(i + 1) % 10];
    }
    for (const auto& counts : {regions, last_digits}) {
      EXPECT_EQ(counts.size(), 100U);
      EXPECT_LT(ChiSquare(counts, 100), 165);
    }
  }
}

}  // namespace
}  // namespace lockstep
