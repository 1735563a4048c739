#include <gmock/gmock.h>

#include <csignal>

#include "scheduler/coordinator/simulated_cluster.h"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Stage = Coordinator::Stage;
using namespace std::chrono_literals;

// Four workers of an elastic job, after step 41. The test is the coordinator's owner.
class Recovering : public ::testing::Test {
 protected:
  Recovering() {
    cluster_.JoinAll();
    ReachStep(41);
  }

  void ReachStep(int64_t step) {
    for (int rank = 0; rank < 4; ++rank) cluster_.worker(rank).step = step;
    cluster_.RunFor(1s);
  }

  void Complain(int rank, const std::string& message) {
    cluster_.Report(rank,
                    [&](proto::Report& report) { report.mutable_failed()->set_message(message); });
  }

  void GoOnWith(int ranks) {
    cluster_.Settle();
    ASSERT_EQ(coordinator_.stage(), Stage::kPlanning);
    coordinator_.Prepare("work", ranks, 1);
    cluster_.Settle();
    proto::Command::Train start;
    start.set_after_step(coordinator_.status().step);
    coordinator_.Train(start);
    cluster_.Settle();
    ASSERT_EQ(coordinator_.stage(), Stage::kTraining);
  }

  SimulatedCluster cluster_{{.work = "work", .steps = 100, .workers = 4, .is_elastic = true}};
  Coordinator& coordinator_ = cluster_.coordinator();
};

TEST_F(Recovering, TheSurvivorsSayWhatTheyHoldAndOnlyTheDeadOneIsNamed) {
  Complain(0, "connection closed by peer");
  coordinator_.OnDisconnect(1);
  cluster_.Kill(1);
  cluster_.Settle();
  const Roster roster = coordinator_.Muster();
  ASSERT_EQ(roster.holdings.size(), 3U);
  EXPECT_EQ(roster.holdings[1].rank, 2);
  EXPECT_EQ(roster.holdings[1].step, 41);
  GoOnWith(3);
  EXPECT_EQ(cluster_.worker(3).place.rank(), 2);
  EXPECT_THAT(cluster_.changes(), ElementsAre("worker 1 (node-1, pid 1001) was killed by signal 9 "
                                              "at step 42. Going on with 3 workers."));
  EXPECT_THAT(coordinator_.TakeVacancies(), ElementsAre(1));
}

TEST_F(Recovering, AWorkerThatFreezesWhileTheOthersHaltIsGivenUpToo) {
  cluster_.worker(2).alive = false;
  cluster_.Kill(1);
  cluster_.RunFor(9s);
  EXPECT_EQ(coordinator_.stage(), Stage::kHalting);
  cluster_.RunFor(2s);
  GoOnWith(2);
  EXPECT_THAT(coordinator_.TakeVacancies(), ElementsAre(1, 2));
}

TEST_F(Recovering, OneThatWasGivenUpIsNotHeardWhenItWakes) {
  cluster_.worker(0).alive = false;
  cluster_.RunFor(11s);
  GoOnWith(3);
  cluster_.worker(0) = {.step = 99, .generation = cluster_.worker(1).generation};
  Complain(0, "stale");
  cluster_.Report(0, [](proto::Report& report) { report.mutable_saved()->set_step(99); });
  cluster_.Report(0, [](proto::Report& report) { report.set_signal(SIGTERM); });
  cluster_.RunFor(1s);
  EXPECT_EQ(coordinator_.stage(), Stage::kTraining);
  EXPECT_EQ(coordinator_.status().step, 41);
  EXPECT_FALSE(coordinator_.is_stopping());
  EXPECT_TRUE(coordinator_.TakeSaved().empty());
}

TEST_F(Recovering, AFaultThatRecursAtOneStepEndsTheJobWithItsCause) {
  for (const int64_t step : {41, 41, 42, 42}) {
    ReachStep(step);
    Complain(2, "out of memory");
    GoOnWith(4);
  }
  Complain(2, "out of memory");
  cluster_.Settle();
  EXPECT_EQ(coordinator_.status().error,
            "worker 2 (node-2, pid 1002) failed at step 43: out of memory. That step has now "
            "failed 3 times");
}

TEST_F(Recovering, AWorkerThatCannotReachItsPeersAgainIsGivenUp) {
  Complain(2, "lost worker 1");
  cluster_.Settle();
  coordinator_.Prepare("work", 4, 1);
  cluster_.worker(2).generation = 2;
  cluster_.worker(2).alive = false;
  cluster_.Settle();
  cluster_.worker(2).alive = true;
  Complain(2, "cannot reach worker 1");
  GoOnWith(3);
  EXPECT_THAT(cluster_.changes().back(), HasSubstr("could not go on at step 42: cannot reach"));
}

TEST_F(Recovering, DeathsThatRecurAtOneStepEndItToo) {
  for (const int left : {3, 2}) {
    cluster_.Kill(left);
    GoOnWith(left);
  }
  cluster_.Kill(1);
  cluster_.Settle();
  EXPECT_THAT(coordinator_.status().error, HasSubstr("signal 9 at step 42. That step has now"));
}

TEST_F(Recovering, TheLossOfASpareStopsNobody) {
  cluster_.Kill(0);
  GoOnWith(2);
  ASSERT_EQ(coordinator_.status().standby.size(), 1U);
  cluster_.Kill(3);
  EXPECT_EQ(coordinator_.stage(), Stage::kTraining);
  EXPECT_TRUE(coordinator_.status().standby.empty());
}

TEST_F(Recovering, AReplacementGetsReadyWhileTheOthersTrain) {
  cluster_.Kill(1);
  GoOnWith(3);
  cluster_.worker(1) = {};
  cluster_.Join(1, 1);
  EXPECT_EQ(coordinator_.stage(), Stage::kTraining);
  EXPECT_TRUE(coordinator_.TakeNewcomers());
  EXPECT_EQ(coordinator_.Muster().staying, 4);
}

TEST_F(Recovering, TheWaitForWorkersHasAnEnd) {
  cluster_.Kill(1);
  cluster_.Settle();
  coordinator_.Wait("3 of 4");
  cluster_.RunFor(59s);
  EXPECT_EQ(coordinator_.status().state, JobState::kWaiting);
  cluster_.RunFor(2s);
  EXPECT_EQ(coordinator_.status().exit_code, 75);
  EXPECT_THAT(coordinator_.status().error, HasSubstr("3 of 4, since worker 1 (node-1"));
}

TEST_F(Recovering, ALossWhileTheWeightsAreReadLeadsToAnotherGeneration) {
  cluster_.FinishTraining();
  std::vector<std::byte> bytes(8);
  coordinator_.ReadState(0, "weight", 0, bytes);
  cluster_.Kill(0);
  cluster_.Settle();
  EXPECT_FALSE(coordinator_.reading());
  EXPECT_EQ(coordinator_.stage(), Stage::kPlanning);
}

}  // namespace
}  // namespace lockstep
