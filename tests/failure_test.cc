// Jobs that are interrupted, or lose a process.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tests/command_runner.h"
#include "tests/faults.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class Interrupted : public JobTest {
 protected:
  // Signals the last of three workers, and returns the warning that names it.
  static std::string WarningAfter(int signal, const std::string& failure_timeout = "60s") {
    RunningCommand job(LaunchWith({kEndless, "cluster={workers: 3, max_restarts: 0}",
                                   "cluster.failure_timeout=" + failure_timeout}));
    const int victim = AwaitTraining(job, 3).at(2);
    kill(victim, signal);
    AwaitTraining(job, 2);
    EXPECT_TRUE(Eventually([&] { return AllGone({victim}); }));
    EXPECT_THAT(job.err(),
                AllOf(HasSubstr(absl::StrCat("worker 2 (", HostName(), ", pid ", victim)),
                      HasSubstr(" at step "), HasSubstr("Going on with 2 workers.")));
    return job.err();
  }
};

TEST_F(Interrupted, AKilledWorkerIsNamedNotThePeersThatNoticed) {
  EXPECT_THAT(WarningAfter(SIGKILL),
              testing::MatchesRegex("warning: worker 2 [^;\n]* was killed by signal 9[^;\n]*\n"));
}

TEST_F(Interrupted, ACrashedWorkerLeavesItsStackInItsLog) {
  const rlimit no_core_files = {};
  setrlimit(RLIMIT_CORE, &no_core_files);
  EXPECT_THAT(WarningAfter(SIGSEGV), HasSubstr("SIGSEGV"));
  EXPECT_THAT(ReadText("run/logs/worker-2.log"), HasSubstr("stack trace"));
}

TEST_F(Interrupted, AFrozenWorkerIsEndedAfterTheFailureTimeout) {
  EXPECT_THAT(WarningAfter(SIGSTOP, "2s"), HasSubstr("stopped responding"));
}

TEST_F(Interrupted, EachStopSignalEndsTheJobWithItsCode) {
  std::signal(SIGHUP, SIG_DFL);  // In case the tests run under nohup.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    for (const bool whole_group : {false, true}) {
      const std::string run = absl::StrCat("run-", signal, whole_group ? "-group" : "");
      SCOPED_TRACE(run);
      RunningCommand job(LaunchWith({kEndless, "output=" + run}));
      job.AwaitStepAfter(0, run);
      kill(whole_group ? -job.pid() : job.pid(), signal);
      EXPECT_EQ(job.Wait().code, 128 + signal);
      ExpectAnAgreedStop(run);
      EXPECT_TRUE(AllGone(WorkerPids(run)));
    }
  }
}

TEST_F(Interrupted, APausedLaunchGoesOnWhenContinued) {
  RunningCommand job(LaunchWith({kEndless, "cluster.failure_timeout=2s"}));
  job.AwaitStepAfter(0);
  kill(-job.pid(), SIGSTOP);
  std::this_thread::sleep_for(std::chrono::milliseconds(2500));  // The pause itself.
  kill(-job.pid(), SIGCONT);
  for (int i = 0; i < 2; ++i) job.AwaitStepAfter(Status().at("step"));
  EXPECT_EQ(Status().at("state"), "running");
}

TEST_F(Interrupted, AJobFinishesWithItsStdoutClosed) {
  EXPECT_EQ(RunTrainctl(LaunchWith(), {.redirection = ">&- 2>&- <&-"}).code, 0);
  EXPECT_EQ(Events("step").size(), 20U);
  EXPECT_TRUE(AllGone(WorkerPids()));
}

TEST_F(Interrupted, AJobFinishesWhenItsReaderHasGone) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  ASSERT_LT(ends[1], 10) << "the shell can name only descriptors of one digit";
  close(ends[0]);
  EXPECT_EQ(RunTrainctl(LaunchWith(), {.redirection = absl::StrCat(">&", ends[1])}).code, 0);
  close(ends[1]);
  EXPECT_EQ(Status().at("state"), "done");
  EXPECT_TRUE(AllGone(WorkerPids()));
}

}  // namespace
}  // namespace lockstep
