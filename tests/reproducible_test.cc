// train.reproducible: the same bits, whatever runs the job and whatever happens to it.
#include <gmock/gmock.h>

#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/faults.h"
#include "tests/run_files.h"

namespace lockstep {
namespace {

class Reproducible : public JobTest, public testing::WithParamInterface<std::string> {
 protected:
  static std::vector<std::string> Job(const std::vector<std::string>& extra) {
    return GetParam() == "Gpt" ? EndlessGpt(extra) : EndlessCnn(extra);
  }
};

TEST_P(Reproducible, EveryLayoutBackEndAndCountOfThreadsGivesOneWorkersBits) {
  Train(Job({"train.steps=12", "cluster.workers=1", "output=one"}));
  for (std::vector<std::string> layout : std::vector<std::vector<std::string>>{
           {"cluster={workers: 1, threads: 3}", "parallel.recompute=true"},
           {"cluster.workers=2"},
           {"cluster.workers=3"},
           {"cluster.workers=4"},
           {"cluster.workers=4", "parallel=auto"},
           {"cluster={workers: 2, backend: gloo}", "parallel.shard=optimizer"},
           {"cluster.workers=3", "parallel.shard=all"},
           {"cluster.workers=3", "parallel.pipeline=3"},
           {"cluster.workers=4", "parallel={pipeline: 2, shard: all, recompute: true}"}}) {
    SCOPED_TRACE(absl::StrJoin(layout, " "));
    layout.insert(layout.end(), {"train.steps=12", "--fresh"});
    Train(Job(layout));
    ExpectSameBits("run", "one");
  }
}

TEST_P(Reproducible, AKillAFreezeAJoinAndAResumeOnAnotherLayoutChangeNoBit) {
  const std::vector<std::string> overrides =
      Job({"cluster={workers: 4, max_restarts: 0, failure_timeout: 2s}"});
  RunningCommand job(LaunchWith(overrides));
  kill(AwaitTraining(job, 4).at(0), SIGKILL);
  kill(AwaitTraining(job, 3).at(1), SIGSTOP);
  AwaitTraining(job, 2);
  const auto guest = JoinRun();
  EXPECT_EQ(AwaitTraining(job, 3).back(), guest->pid());
  EXPECT_EQ(Events("replan").size(), 3U);
  EXPECT_EQ(CountInLog("Resuming") + CountInLog("Starting again"), 0);
  FinishAndExpectUnbrokenBits(job, overrides, {"parallel={pipeline: 2, shard: all}"});
  EXPECT_EQ(guest->Wait().code, 0);
}

TEST_P(Reproducible, AShardedPipelineGoesBackToItsCheckpointAndChangesNoBit) {
  const std::vector<std::string> overrides =
      Job({"cluster.workers=4", "parallel={pipeline: 2, shard: all}", "checkpoint.every=10"});
  RunningCommand job(LaunchWith(overrides));
  ASSERT_TRUE(Eventually([] { return CountInLog("saved ") > 0; })) << job.err();
  kill(AwaitTraining(job, 4).at(2), SIGKILL);
  AwaitTraining(job, 4);
  EXPECT_EQ(CountInLog("Resuming from"), 1);
  FinishAndExpectUnbrokenBits(job, overrides, {"cluster.workers=3", "parallel={shard: optimizer}"});
}

INSTANTIATE_TEST_SUITE_P(, Reproducible, testing::Values("Gpt", "Cnn"),
                         [](const auto& row) { return row.param; });

}  // namespace
}  // namespace lockstep
