#include "scheduler/report/console.h"

#include <gmock/gmock.h>

namespace lockstep {
namespace {

using namespace std::chrono_literals;

// Steps of 50 samples that take a quarter of a second each.
class ConsoleTest : public ::testing::Test {
 protected:
  void RunSteps(int count) {
    for (int i = 0; i < count; ++i) {
      now_ += 250ms;
      step_.set_step(step_.step() + 1);
      step_.set_loss(0.5F);
      step_.set_samples(50);
      step_.set_seconds(0.25);
      console_.AddStep(step_);
      console_.Refresh();
    }
  }

  Duration now_{};
  std::string shown_;
  std::optional<int> width_;
  proto::StepMetrics step_;
  Console console_{400,
                   {[this](std::string_view text) { shown_ += text; }, [this] { return width_; }},
                   [this] { return now_; }};
};

TEST_F(ConsoleTest, APipeGetsAPlainLineEveryFewSeconds) {
  RunSteps(30);
  console_.Finish();
  EXPECT_EQ(shown_,
            "step 1/400  loss 0.5000  200 samples/s  1m40s left\n"
            "step 21/400  loss 0.5000  200 samples/s  1m35s left\n"
            "step 30/400  loss 0.5000  200 samples/s  1m33s left\n");
}

TEST_F(ConsoleTest, ATerminalGetsABarThatStaysBelowOtherLines) {
  width_ = 80;
  RunSteps(200);
  shown_.clear();
  console_.Say("hello");
  console_.Finish();
  EXPECT_EQ(shown_,
            "\r\x1b[Khello\n"
            "\rstep 200/400 [##########..........]  loss 0.5000  200 samples/s  50s left\x1b[K\n");
}

TEST_F(ConsoleTest, TheBarNeverWraps) {
  Progress progress(400);
  RunSteps(1);
  progress.Add(step_);
  for (int width = 1; width < 200; ++width) {
    EXPECT_LT(static_cast<int>(progress.Text(width).size()), width);
  }
}

TEST(DurationText, UsesTheTwoLargestUnits) {
  EXPECT_EQ(DurationText(0.42), "0.4s");
  EXPECT_EQ(DurationText(59.7), "1m00s");
  EXPECT_EQ(DurationText(185), "3m05s");
  EXPECT_EQ(DurationText(7620), "2h07m");
}

}  // namespace
}  // namespace lockstep
