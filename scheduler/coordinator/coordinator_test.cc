#include "scheduler/coordinator/coordinator.h"

#include <gmock/gmock.h>

#include <csignal>
#include <limits>

#include "scheduler/coordinator/simulated_cluster.h"

namespace lockstep {
namespace {

using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::StartsWith;
using Stage = Coordinator::Stage;
using namespace std::chrono_literals;

CoordinatorOptions Job(int workers) { return {.work = "work", .steps = 100, .workers = workers}; }

// Three workers that have finished step 41, but have not said so yet.
class Training : public ::testing::Test {
 protected:
  Training() {
    cluster_.JoinAll();
    for (int rank = 0; rank < 3; ++rank) cluster_.worker(rank).step = 41;
  }

  void ReportFailure(int rank, const std::string& message, bool bad_input = false) {
    cluster_.Report(rank, [&](proto::Report& report) {
      report.mutable_failed()->set_message(message);
      report.mutable_failed()->set_bad_input(bad_input);
    });
  }

  // Lets no time pass.
  const Outcome& FinalOutcome() {
    cluster_.Settle();
    EXPECT_EQ(coordinator_.stage(), Stage::kOver);
    return coordinator_.outcome();
  }

  SimulatedCluster cluster_{Job(3)};
  Coordinator& coordinator_ = cluster_.coordinator();
};

TEST(Coordinator, TakesAThousandWorkersFromJoiningToDone) {
  SimulatedCluster cluster(Job(1000));
  cluster.JoinAll();
  cluster.RunFor(15s);
  ASSERT_EQ(cluster.coordinator().status().state, JobState::kRunning);
  cluster.FinishTraining();
  ASSERT_EQ(cluster.coordinator().stage(), Stage::kTrained);
  cluster.coordinator().Complete();
  cluster.Settle();

  const JobStatus& status = cluster.coordinator().status();
  EXPECT_EQ(status.state, JobState::kDone);
  EXPECT_EQ(status.step, 100);
  for (int rank = 0; rank < 1000; ++rank) {
    const SimulatedCluster::Worker& worker = cluster.worker(rank);
    EXPECT_EQ(worker.place.rank(), rank);
    EXPECT_EQ(worker.neighbour, absl::StrCat("address of ", (rank + 1) % 1000));
    EXPECT_TRUE(worker.training && worker.dismissed);
    EXPECT_EQ(status.workers[rank].sent_bytes, 10000);
  }
}

TEST(Coordinator, FindsTheOneDeathAmongAThousandComplaints) {
  SimulatedCluster cluster(Job(1000));
  cluster.JoinAll();
  for (int rank = 0; rank < 1000; ++rank) {
    if (rank == 777) continue;
    cluster.Report(rank, [](proto::Report& report) { report.mutable_failed(); });
  }
  cluster.Kill(777);
  cluster.Settle();
  EXPECT_EQ(cluster.coordinator().status().error,
            "worker 777 (node-777, pid 1777) was killed by signal 9 at step 1");
}

TEST(Coordinator, SendsLargeWorkInBoundedChunks) {
  CoordinatorOptions options = Job(2);
  for (int i = 0; options.work.size() < 5 * kChunkBytes; ++i) absl::StrAppend(&options.work, i);
  SimulatedCluster cluster(options);
  cluster.JoinAll();
  EXPECT_TRUE(cluster.worker(1).work == options.work);
  EXPECT_LT(cluster.largest_command(), kChunkBytes + 100);
}

TEST(Coordinator, GivesUpOnWorkersThatNeverJoin) {
  SimulatedCluster cluster(Job(2));
  cluster.Join(0, 0);
  cluster.RunFor(59s);
  EXPECT_EQ(cluster.coordinator().stage(), Stage::kJoining);
  EXPECT_EQ(cluster.coordinator().status().state, JobState::kWaiting);
  EXPECT_THAT(cluster.reminders(), ::testing::ElementsAreArray(
                                       std::vector<std::string>(4, "1 of 2 joined (missing: 1)")));
  cluster.RunFor(2s);
  EXPECT_EQ(cluster.coordinator().outcome().kind, ErrorKind::kTimedOut);
  EXPECT_THAT(cluster.coordinator().status().error, HasSubstr("1 of 2 joined"));
}

TEST(Coordinator, NamesAWorkerThatDiesBeforeJoining) {
  SimulatedCluster cluster(Job(2));
  cluster.Join(0, 0);
  cluster.Kill(1);
  cluster.Settle();
  EXPECT_EQ(cluster.coordinator().status().error,
            "worker 1 (node-1, pid 1001) was killed by signal 9 before the first step");
}

TEST(Coordinator, RefusesWorkersThatItDoesNotExpect) {
  SimulatedCluster cluster(Job(2));
  cluster.Join(0, 0);
  for (const int slot : {0, -1, 2}) cluster.Join(50 + slot, slot);
  cluster.Join(1, 1);
  cluster.Join(60, 1);
  EXPECT_THAT(cluster.refusals(), SizeIs(4));
  EXPECT_EQ(cluster.coordinator().stage(), Stage::kTraining);
}

TEST_F(Training, WorkersAreListedBeforeTheyTrain) {
  ASSERT_THAT(cluster_.milestones(), SizeIs(2));
  EXPECT_EQ(cluster_.milestones()[0].state, JobState::kStarting);
  EXPECT_EQ(cluster_.milestones()[0].workers[2].pid, 1002);
  EXPECT_EQ(cluster_.milestones()[1].state, JobState::kRunning);
}

TEST_F(Training, TheKilledWorkerIsBlamedNotThePeerThatNoticedFirst) {
  ReportFailure(0, "connection closed by peer");
  coordinator_.OnDisconnect(2);
  cluster_.Kill(2);
  EXPECT_EQ(FinalOutcome().message,
            "worker 2 (node-2, pid 1002) was killed by signal 9 at step 42");
  EXPECT_EQ(coordinator_.outcome().culprit, 2);
}

TEST_F(Training, ALostConnectionOutweighsAPeersComplaint) {
  ReportFailure(0, "connection closed by peer");
  cluster_.worker(1).alive = false;
  coordinator_.OnDisconnect(1);
  cluster_.RunFor(1s);
  EXPECT_THAT(FinalOutcome().message, StartsWith("worker 1 (node-1, pid 1001) lost its"));
}

TEST_F(Training, AWorkersOwnFailureStandsWhenNobodyDies) {
  ReportFailure(1, "no room");
  ReportFailure(0, "connection closed by peer");
  cluster_.RunFor(1s);
  EXPECT_EQ(FinalOutcome().message, "worker 1 (node-1, pid 1001) failed at step 42: no room");
}

TEST_F(Training, BadInputFoundByAWorkerEndsTheJobAtOnce) {
  ReportFailure(1, "label 12 of sample 7", /*bad_input=*/true);
  EXPECT_EQ(FinalOutcome().kind, ErrorKind::kBadInput);
}

TEST_F(Training, AFrozenWorkerIsLostAfterTheFailureTimeout) {
  cluster_.worker(1).alive = false;
  cluster_.RunFor(9750ms);
  EXPECT_EQ(coordinator_.stage(), Stage::kTraining);
  cluster_.RunFor(500ms);
  EXPECT_EQ(FinalOutcome().message,
            "worker 1 (node-1, pid 1001) stopped responding at step 42: no heartbeat came for "
            "10 s (cluster.failure_timeout)");
}

TEST_F(Training, ASlowStepIsNotADeath) {
  cluster_.RunFor(10min);
  EXPECT_EQ(coordinator_.stage(), Stage::kTraining);
}

TEST_F(Training, APausedCoordinatorDoesNotCountItsOwnPause) {
  cluster_.PauseFor(1h);
  cluster_.RunFor(20s);
  EXPECT_EQ(coordinator_.stage(), Stage::kTraining);
}

TEST_F(Training, AGradientThatIsNotFiniteEndsTheJobWithItsStep) {
  cluster_.Report(2, [](proto::Report& report) {
    report.mutable_diverged()->mutable_step()->set_step(42);
    report.mutable_diverged()->mutable_step()->set_grad_norm(
        std::numeric_limits<float>::infinity());
  });
  EXPECT_THAT(FinalOutcome().message, StartsWith("the gradient is not finite (inf) at step 42"));
}

TEST(Coordinator, ASignalOverrulesTheDeathsThatItCausedBeforeWorkersCouldCatchIt) {
  SimulatedCluster cluster(Job(3));
  for (int rank = 0; rank < 3; ++rank) cluster.Kill(rank);
  cluster.coordinator().Stop(15, "signal 15");
  EXPECT_EQ(cluster.coordinator().stage(), Stage::kOver);
  EXPECT_EQ(cluster.coordinator().outcome().signal, 15);
  EXPECT_EQ(cluster.coordinator().status().state, JobState::kStopped);
  EXPECT_EQ(cluster.coordinator().status().error, "");
}

TEST_F(Training, ALaunchersSignalDoesNotHideTheDeathThatBroughtItOn) {
  coordinator_.Stop(15, "signal 15");
  cluster_.worker(2).alive = false;
  coordinator_.OnDisconnect(2);
  coordinator_.Tick();
  EXPECT_THAT(FinalOutcome().message, StartsWith("worker 2 (node-2, pid 1002) lost its"));
}

TEST_F(Training, AStopWaitsForTheStepThatTheWorkersAgreeOnHoweverSlow) {
  coordinator_.Stop(0, "trainctl stop");
  cluster_.RunFor(10min);
  EXPECT_TRUE(cluster_.worker(2).votes_to_stop);
  cluster_.FinishTraining(43);
  EXPECT_EQ(FinalOutcome().message, "stopped by trainctl stop after step 43");
  EXPECT_TRUE(coordinator_.outcome().orderly);
  EXPECT_EQ(coordinator_.status().exit_code, 0);
}

TEST_F(Training, ASignalWaitsForTheCheckpointUntilItIsUrged) {
  coordinator_.Stop(SIGINT, "Ctrl-C");
  cluster_.RunFor(10min);
  EXPECT_EQ(coordinator_.stage(), Stage::kTraining);
  coordinator_.StopNow();
  EXPECT_EQ(FinalOutcome().exit_code(), 130);
}

TEST(Coordinator, ASchedulersGraceIsSpentOnTheAgreedStep) {
  CoordinatorOptions options = Job(2);
  options.grace = 2min;
  SimulatedCluster cluster(options);
  cluster.JoinAll();
  cluster.coordinator().Stop(15, "signal 15");
  cluster.RunFor(89s);
  EXPECT_EQ(cluster.coordinator().stage(), Stage::kTraining);
  cluster.RunFor(5s);
  EXPECT_EQ(cluster.coordinator().stage(), Stage::kOver);
}

TEST(Coordinator, AStopWhileMpiRanksPrepareStillEndsInOrder) {
  CoordinatorOptions options = Job(2);
  options.equipment.transport = "mpi";
  SimulatedCluster cluster(options);
  cluster.worker(0) = {.alive = false, .generation = 1};
  cluster.JoinAll();
  ASSERT_EQ(cluster.coordinator().stage(), Stage::kPreparing);
  cluster.coordinator().Stop(0, "trainctl stop");
  cluster.Settle();
  EXPECT_TRUE(cluster.worker(1).votes_to_stop);
  for (int rank = 0; rank < 2; ++rank)
    cluster.Report(rank, [](proto::Report& report) { report.mutable_ready(); });
  cluster.worker(0).alive = true;
  cluster.FinishTraining(1);
  cluster.Settle();
  EXPECT_TRUE(cluster.coordinator().outcome().orderly);
}

TEST(Coordinator, AStopWhileWorkersJoinSaysWhoWasMissing) {
  SimulatedCluster cluster(Job(2));
  cluster.Join(0, 0);
  cluster.coordinator().Stop(15, "signal 15");
  cluster.Settle();
  EXPECT_EQ(cluster.coordinator().outcome().message,
            "stopped by signal 15 with 1 of 2 joined (missing: 1), before the first step");
}

TEST_F(Training, AStopThatComesWithTheLastStepLetsTheJobFinish) {
  cluster_.Report(1, [](proto::Report& report) { report.set_signal(SIGUSR1); });
  cluster_.FinishTraining();
  coordinator_.Complete();
  EXPECT_EQ(FinalOutcome().state, JobState::kDone);
}

TEST_F(Training, AFrozenWorkerHoldsUpAStopOnlyForTheFailureTimeout) {
  cluster_.worker(1).alive = false;
  coordinator_.Stop(2, "signal 2");
  cluster_.RunFor(9s);
  EXPECT_EQ(coordinator_.stage(), Stage::kTraining);
  cluster_.RunFor(2s);
  EXPECT_EQ(FinalOutcome().culprit, 1);
}

TEST_F(Training, AFrozenWorkerCannotHoldUpAnUrgedStop) {
  cluster_.worker(1).alive = false;
  coordinator_.Stop(2, "signal 2");
  coordinator_.StopNow();
  cluster_.RunFor(4s);
  EXPECT_EQ(FinalOutcome().message, "stopped by signal 2 at step 42");
}

TEST_F(Training, ReportsFromAnotherGenerationChangeNothing) {
  const auto send_eval = [&] {
    cluster_.Report(0, [](proto::Report& report) {
      report.mutable_heartbeat()->add_metrics()->mutable_eval()->set_step(7);
    });
  };
  send_eval();
  cluster_.worker(0).generation = 0;
  send_eval();
  ReportFailure(0, "stale", /*bad_input=*/true);
  EXPECT_THAT(cluster_.metrics(), SizeIs(1));
  EXPECT_EQ(coordinator_.stage(), Stage::kTraining);
}

TEST_F(Training, StateIsReadInChunksEvenIfASpareReplicaDies) {
  cluster_.FinishTraining();
  std::vector<std::byte> bytes(2 * kChunkBytes + 5);
  coordinator_.ReadState(0, "weight", 12, bytes);
  cluster_.Kill(2);
  EXPECT_TRUE(coordinator_.reading());
  cluster_.Settle();
  EXPECT_FALSE(coordinator_.reading());
  for (const int64_t at : {int64_t{0}, kChunkBytes - 1, kChunkBytes, 2 * kChunkBytes + 4}) {
    EXPECT_EQ(bytes[at], SimulatedCluster::StateAt(12 + at));
  }
  coordinator_.Complete();
  coordinator_.Stop(2, "signal 2");  // Too late to matter.
  EXPECT_EQ(FinalOutcome().state, JobState::kDone);
}

TEST_F(Training, LosingTheWorkerThatIsBeingReadFailsTheJob) {
  cluster_.FinishTraining();
  std::vector<std::byte> bytes(8);
  coordinator_.ReadState(0, "weight", 0, bytes);
  cluster_.Kill(0);
  EXPECT_FALSE(coordinator_.reading());
  coordinator_.Complete();
  EXPECT_THAT(FinalOutcome().message, HasSubstr("signal 9 after the last step"));
}

}  // namespace
}  // namespace lockstep
