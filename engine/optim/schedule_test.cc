#include "engine/optim/schedule.h"

#include "gtest/gtest.h"

namespace lockstep {
namespace {

using RateDecay = LearningRateSchedule::Decay;

TEST(LearningRateSchedule, WarmsUpDecaysAndThenHolds) {
  const LearningRateSchedule linear = {8, 4, RateDecay::kLinear, 2, 10};
  EXPECT_EQ(linear.At(1), 2);
  EXPECT_EQ(linear.At(4), 8);
  EXPECT_DOUBLE_EQ(linear.At(6), 6);
  EXPECT_EQ(linear.At(10), 2);
  EXPECT_EQ(linear.At(99), 2);

  const LearningRateSchedule cosine = {8, 4, RateDecay::kCosine, 2, 10};
  EXPECT_DOUBLE_EQ(cosine.At(6), 6.5);
  EXPECT_EQ(LearningRateSchedule{8}.At(1), 8);
}

TEST(LearningRateSchedule, AWarmUpPastTheEndIsStillAWarmUp) {
  EXPECT_EQ((LearningRateSchedule{8, 8, RateDecay::kCosine, 0, 4}.At(4)), 4);
}

}  // namespace
}  // namespace lockstep
