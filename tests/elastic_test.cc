// Jobs whose workers come and go.
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "kernels/base/file/test_folder.h"
#include "tests/faults.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Elastic : public JobTest {
 protected:
  std::vector<int> Start(int workers, std::vector<std::string> extra = {}) {
    extra.insert(extra.begin(), absl::StrCat("cluster.workers=", workers));
    overrides_ = EndlessGpt(extra);
    job_ = std::make_unique<RunningCommand>(LaunchWith(overrides_));
    return Await(workers);
  }
  std::vector<int> Await(int workers) const { return AwaitTraining(*job_, workers); }
  void Finish() { FinishAndExpectUnbrokenBits(*job_, overrides_); }
  static bool WentBack() { return CountInLog("Resuming") + CountInLog("Starting again") > 0; }
  static bool ComesToWait() {
    return Eventually([] { return Status().at("state") == "waiting"; });
  }

  std::vector<std::string> overrides_;
  std::unique_ptr<RunningCommand> job_;
};

TEST_F(Elastic, AKilledWorkerIsNamedOutlivedFromMemoryAndReplacedUpToTheLimit) {
  const std::vector<int> first = Start(3, {"cluster.max_restarts=1"});
  kill(first[1], SIGKILL);
  const std::vector<int> second = Await(3);
  EXPECT_THAT(second, testing::ElementsAre(first[0], testing::Ne(first[1]), first[2]));
  kill(second[0], SIGKILL);
  EXPECT_THAT(Await(2), testing::ElementsAre(second[1], second[2]));
  EXPECT_EQ(Status().at("workers").at(0).at("worker"), 1);
  EXPECT_THAT(job_->err(), HasSubstr(absl::StrCat("worker 1 (", HostName(), ", pid ", first[1],
                                                  ") was killed by signal 9")));
  EXPECT_THAT(job_->out(), HasSubstr("Worker 0 is not replaced (cluster.max_restarts)"));
  EXPECT_FALSE(WentBack());
  const nlohmann::json replan = Events("replan").back();
  EXPECT_EQ(replan.at("workers"), 2);
  EXPECT_THAT(replan.at("reason"), HasSubstr("worker 0 on " + HostName() + " was killed"));
  EXPECT_GT(replan.at("seconds"), 0);
  Finish();
}

TEST_F(Elastic, WithoutReproducibleTheLossesAreStillTheUnbrokenRunsToRounding) {
  RunningCommand job(LaunchWith({kEndless, "cluster={workers: 3, max_restarts: 0}"}));
  kill(AwaitTraining(job, 3).at(0), SIGKILL);
  AwaitTraining(job, 2);
  RunTrainctl({"stop", "run"});
  Train({absl::StrCat("train.steps=", LastStep()), "output=unbroken"});
  ExpectClose(Series("step", "loss"), Series("step", "loss", "unbroken"));
}

TEST_F(Elastic, TheOnlyWorkerIsReplacedAndTheJobGoesBack) {
  kill(Start(1).at(0), SIGKILL);
  Await(1);
  EXPECT_THAT(job_->out(), HasSubstr("Starting again from the first step"));
  Finish();
}

TEST_F(Elastic, APipelineKeepsItsStagesWithASpareAndYieldsWhenItCannot) {
  const std::vector<int> first = Start(4, {"parallel.pipeline=2", "cluster.max_restarts=0"});
  kill(first[0], SIGKILL);
  const std::vector<int> second = Await(2);
  const int spare = Status().at("standby").at(0).at("pid");
  kill(spare, SIGKILL);
  ASSERT_TRUE(Eventually([] { return Status().at("standby").empty(); }));
  EXPECT_EQ(Await(2), second);
  EXPECT_FALSE(WentBack());
  EXPECT_THAT(job_->err(), testing::Not(HasSubstr("the planner chooses")));
  kill(second[0], SIGKILL);
  Await(1);
  EXPECT_THAT(job_->err(), HasSubstr("do not fit 1 worker, so the planner chooses"));
  Finish();
}

TEST_F(Elastic, BelowTheMinimumItSavesAndWaitsForAGuest) {
  kill(Start(2, {"cluster.min_workers=2", "cluster.max_restarts=0"}).at(1), SIGKILL);
  ASSERT_TRUE(ComesToWait());
  EXPECT_TRUE(Exists(absl::StrCat("run/checkpoints/step-", LastStep(), "/manifest.json")));
  const auto guest = JoinRun();
  Await(2);
  EXPECT_FALSE(WentBack());
  Finish();
}

TEST_F(Elastic, ItGivesUpWaitingAndSaysSinceWhat) {
  kill(Start(2, {"cluster={workers: 2, min_workers: 2, max_restarts: 0, wait_timeout: 4s}"}).at(1),
       SIGKILL);
  const CommandResult result = job_->Wait();
  EXPECT_EQ(result.code, 75);
  EXPECT_THAT(result.err, AllOf(HasSubstr("1 of the 2 that it needs"), HasSubstr("since worker 1"),
                                HasSubstr(absl::StrCat("resumes after step ", LastStep()))));
  EXPECT_THAT(ProcessesLeft(), testing::IsEmpty());
}

TEST_F(Elastic, AGuestTakesItsShardsFromItsPeersAndGivesThemBackWhenItLeaves) {
  Start(2, {"parallel.shard=all"});
  const auto guest = JoinRun();
  Await(3);
  kill(guest->pid(), SIGTERM);
  EXPECT_EQ(guest->Wait().code, 0);
  Await(2);
  EXPECT_FALSE(WentBack());
  EXPECT_EQ(CountInLog("saved "), 0);
  EXPECT_EQ(job_->err(), "");
  EXPECT_THAT(ReadText("run/logs/worker-2.log"), HasSubstr("rank 2 of 3"));
  Finish();
}

TEST_F(Elastic, AWorkerThatWakesAfterItWasGivenUpChangesNothing) {
  Start(2, {"cluster.failure_timeout=2s", "checkpoint.every=3"});
  const auto guest = JoinRun();
  Await(3);
  kill(guest->pid(), SIGSTOP);
  const std::vector<int> rest = Await(2);
  const int changes = CountChanges();
  kill(guest->pid(), SIGCONT);
  const CommandResult woken = guest->Wait();
  EXPECT_EQ(woken.code, 1);
  EXPECT_THAT(woken.err, HasSubstr("stopped responding"));
  EXPECT_EQ(Await(2), rest);
  EXPECT_EQ(CountChanges(), changes);
  Finish();
}

TEST_F(Elastic, ACutBetweenPeersIsMendedAndLosesNoWorker) {
  const std::vector<int> workers = Start(3, {"cluster.backend=gloo"});
  if (CutLinks(workers[1], /*spares_coordinator=*/true) == 0)
    GTEST_SKIP() << "pidfd_getfd is not allowed here";
  AwaitChangeAfter(*job_, 0);
  EXPECT_EQ(Await(3), workers);
  EXPECT_FALSE(WentBack());
  Finish();
}

TEST_F(Elastic, AGuestThatLacksTheDataIsTurnedAwayAndNobodyStops) {
  const std::vector<int> workers = Start(2, {"data.train=/proc/self/cwd/squares.txt"});
  WriteTestFile("elsewhere/note", "");
  const CommandResult result =
      RunTrainctl({"--join", "../run"}, {.program = "traind", .folder = "elsewhere"});
  EXPECT_NE(result.code, 0);
  EXPECT_THAT(result.err, HasSubstr("squares.txt"));
  EXPECT_EQ(Await(2), workers);
  EXPECT_EQ(CountChanges(), 0);
}

TEST_F(Elastic, ARunThatIsNotLiveCannotBeJoined) {
  Train();
  for (const auto& [run, why] : {std::pair("run", "is not running"), std::pair("none", "none")}) {
    const CommandResult result = RunTrainctl({"--join", run}, {.program = "traind"});
    EXPECT_EQ(result.code, 2);
    EXPECT_THAT(result.err, HasSubstr(why));
  }
}

TEST_F(Elastic, ASurvivorKeepsNothingOfTheGenerationsThatItHasLeft) {
  const int survivor = Start(3, {"cluster.max_restarts=100"}).at(0);
  const auto held = [&] {
    const std::string folder = absl::StrCat("/proc/", survivor);
    std::istringstream maps(ReadText(folder + "/maps"));
    int64_t count = std::ranges::distance(std::filesystem::directory_iterator(folder + "/fd"));
    for (std::string line; std::getline(maps, line);)
      count += line.find("memfd:") == std::string::npos ? 0 : 1;
    return count;
  };
  const int64_t before = held();
  for (int round = 0; round < 4; ++round) kill(Await(3).at(1), SIGKILL);
  ASSERT_EQ(Await(3).at(0), survivor);
  EXPECT_TRUE(Eventually([&] { return held() <= before; })) << held() << " against " << before;
}

}  // namespace
}  // namespace lockstep
