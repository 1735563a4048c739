#include "scheduler/report/run_json.h"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>

namespace lockstep {
namespace {

using ::testing::HasSubstr;

TEST(MetricsLine, AStepHasTheDocumentedForm) {
  proto::Metrics metrics;
  proto::StepMetrics& step = *metrics.mutable_step();
  step.set_step(1);
  step.set_loss(2.3026F);
  step.set_learning_rate(0.001);
  step.set_grad_norm(0.71F);
  step.set_samples(128);
  step.set_seconds(0.0121);
  EXPECT_EQ(MetricsLine(metrics, 2),
            R"({"event":"step","step":1,"loss":2.3026,"lr":0.001,"grad_norm":0.71,"samples":128,)"
            R"("seconds":0.0121,"workers":2})"
            "\n");
}

TEST(MetricsLine, LossesReadBackToTheSameFloat) {
  std::mt19937 random(1);
  proto::Metrics metrics;
  for (int i = 0; i < 20000; ++i) {
    // The first is a float whose shortest text is changed by rounding twice.
    const auto loss =
        i == 0 ? 7.038531e-26F : std::bit_cast<float>(static_cast<uint32_t>(random()));
    if (!std::isfinite(loss)) continue;
    metrics.mutable_step()->set_loss(loss);
    const std::string line = MetricsLine(metrics, 1);
    ASSERT_EQ(static_cast<float>(std::stod(line.substr(line.find("loss") + 6))), loss) << line;
  }
}

TEST(MetricsLine, AnEvaluationThatIsNotFiniteIsStillJson) {
  proto::Metrics metrics;
  metrics.mutable_eval()->set_step(4);
  metrics.mutable_eval()->set_loss(std::numeric_limits<double>::quiet_NaN());
  metrics.mutable_eval()->set_samples(10);
  EXPECT_EQ(MetricsLine(metrics, 2), R"({"event":"eval","step":4,"loss":null,"samples":10})"
                                     "\n");
}

TEST(StatusJson, AnErrorStaysText) {
  EXPECT_THAT(StatusJson({.state = JobState::kFailed, .error = "a \"b\"\n\xff"}),
              HasSubstr(R"("error": "a \"b\"\n)"
                        "\xEF\xBF\xBD\""));
}

TEST(StatusJson, ReadsBackWhole) {
  JobStatus status = {JobState::kStopped,
                      7,
                      9,
                      proto::EvalMetrics(),
                      "why",
                      143,
                      "10.0.0.1:5",
                      {"node-a", 12, "boot"},
                      "mpi",
                      {{1, "node-b", 13, "cuda:1", 2, 3, 4}}};
  for (const double loss : {0.25, std::numeric_limits<double>::quiet_NaN()}) {
    status.eval.emplace().set_loss(loss);
    EXPECT_EQ(StatusJson(ParseStatus(StatusJson(status)).value_or(JobStatus())),
              StatusJson(status));
  }
}

TEST(StatusJson, NothingElseIsTakenForOne) {
  for (const char* text : {"", "done", "[]", R"({"state": 3})", R"({"state": "done")",
                           R"({"state": "fine"})", R"({"state": "done", "workers": [3]})"}) {
    EXPECT_FALSE(ParseStatus(text).has_value()) << text;
  }
  EXPECT_FALSE(ParseStatus(std::string(100'000, '[') + std::string(100'000, ']')).has_value());
}

}  // namespace
}  // namespace lockstep
