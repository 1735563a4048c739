#include "scheduler/worker/uplink.h"

#include <gmock/gmock.h>

#include "scheduler/worker/recording_channel.h"

namespace lockstep {
namespace {

TEST(Uplink, HeartbeatsComeWhileTheCallerDoesNothing) {
  RecordingChannel channel;
  Uplink uplink(channel);
  uplink.NoteProgress(7, 1000);
  uplink.Enter(3, std::chrono::milliseconds(1));
  const proto::Report report = channel.Await(5).back();
  EXPECT_EQ(report.generation(), 3);
  EXPECT_EQ(report.heartbeat().step(), 7);
  EXPECT_EQ(report.heartbeat().sent_bytes(), 1000);
  EXPECT_GT(report.heartbeat().peak_bytes(), 0);
}

TEST(Uplink, MetricsWaitThenLeaveInBoundedBatchesBeforeTheNextReport) {
  constexpr int kSteps = 100'000;
  RecordingChannel channel;
  Uplink uplink(channel);
  uplink.Enter(1, std::chrono::hours(1));
  channel.Await(1);
  proto::StepMetrics metrics;
  for (int step = 1; step <= kSteps; ++step) {
    metrics.set_step(step);
    uplink.Note(metrics);
  }
  EXPECT_EQ(channel.Await(1).size(), 1U);

  proto::Report trained;
  trained.mutable_trained();
  uplink.Send(trained);
  uplink.Close();
  int64_t last_step = 0;
  int64_t last_step_when_trained = 0;
  for (const proto::Report& report : channel.Await(1)) {
    EXPECT_LE(report.heartbeat().metrics_size(), 4096);
    for (const proto::Metrics& sent : report.heartbeat().metrics()) {
      ASSERT_EQ(sent.step().step(), ++last_step);
    }
    if (report.has_trained()) last_step_when_trained = last_step;
  }
  EXPECT_EQ(last_step_when_trained, kSteps);
}

}  // namespace
}  // namespace lockstep
