// Jobs on daemons. tests/interop/cluster has them on hosts with networks of their own.
#include "tests/cluster/daemons.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "kernels/base/file/test_folder.h"
#include "tests/faults.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Daemons : public JobTest {
 protected:
  static void MakeCertificates(const std::string& folder) {
    ASSERT_EQ(RunTrainctl({"certs", folder}).code, 0);
  }

  // Expects a refusal that leaves no trace.
  static std::string Refusal(std::vector<std::string> extra) {
    extra.insert(extra.end(), {"output=refused", "cluster.failure_timeout=2s"});
    const CommandResult result = RunTrainctl(LaunchWith(extra));
    EXPECT_EQ(result.code, 2) << result.err;
    EXPECT_FALSE(Exists("refused"));
    return result.err;
  }

  // A path that each process finds in its own folder, as if on its own host.
  static constexpr const char* kOwnInputs = "data.train.inputs=/proc/self/cwd/train-x.npy";
};

TEST_F(Daemons, EveryStrategyAtOnceOnTwoWithTlsGivesTheLocalLosses) {
  MakeCertificates("tls");
  const TestDaemon first({"--tls-dir", "tls"});
  const TestDaemon second({"--tls-dir", "tls"});
  Train(SmallGpt({HostsOf({&first, &second}), "cluster.tls_dir=tls", "cluster.workers=8",
                  kEveryStrategy, "train.micro_batch=2"}));
  ExpectTheLocalGptsLosses();
}

TEST_F(Daemons, TwoWithTlsGiveTheLocalLossesAndRelayTheirLogs) {
  MakeCertificates("tls");
  const TestDaemon first({"--tls-dir", "tls"});
  const TestDaemon second({"--tls-dir=tls"});
  const CommandResult result =
      Train(SmallGpt({HostsOf({&first, &second}), "cluster.tls_dir=tls", "cluster.workers=3"}));
  EXPECT_THAT(result.out, HasSubstr("3 workers on 2 hosts"));
  ExpectTheLocalGptsLosses();
  EXPECT_THAT(ReadText("run/logs/worker-2.log"),
              AllOf(HasSubstr("rank 2 of 3"), HasSubstr("dismissed")));
  EXPECT_THAT(first.Children(), IsEmpty());
  EXPECT_THAT(second.Children(), IsEmpty());
}

TEST_F(Daemons, AClientWithNoCertificateOrAnotherClustersIsRefused) {
  MakeCertificates("tls");
  MakeCertificates("other");
  const TestDaemon secure({"--tls-dir", "tls"});
  const TestDaemon plain;
  EXPECT_THAT(Refusal({HostsOf({&secure})}),
              AllOf(HasSubstr(secure.address()), HasSubstr("needs a certificate")));
  EXPECT_THAT(
      Refusal({HostsOf({&secure}), "cluster.tls_dir=other"}),
      AllOf(HasSubstr(secure.address()), HasSubstr("its certificate is not this cluster's")));
  EXPECT_THAT(Refusal({HostsOf({&plain}), "cluster.tls_dir=tls"}), HasSubstr("without --tls-dir"));
  // This one trusts the daemon, so it is the daemon that refuses.
  WriteTestFile("other/ca.crt", ReadText("other/ca.crt") + ReadText("tls/ca.crt"));
  EXPECT_THAT(Refusal({HostsOf({&secure}), "cluster.tls_dir=other"}),
              HasSubstr("does not accept this certificate"));
  EXPECT_THAT(Refusal({HostsOf({&secure}), "cluster.tls_dir=none"}), HasSubstr("none/ca.crt"));
  Train({HostsOf({&secure}), "cluster.tls_dir=tls"});
}

TEST_F(Daemons, AWorkerNeedsBothTheCertificateAndTheToken) {
  MakeCertificates("tls");
  const TestDaemon daemon({"--tls-dir", "tls"});
  RunningCommand job(LaunchWith({kEndless, HostsOf({&daemon}), "cluster.tls_dir=tls"}));
  job.AwaitStepAfter(0);
  const CommandOptions worker = {.program = "traind",
                                 .environment = {{"LOCKSTEP_TOKEN", std::string(64, '0')}}};
  const CommandResult wrong =
      RunTrainctl({"--join", Status().at("coordinator"), "--tls-dir=tls"}, worker);
  EXPECT_EQ(wrong.code, 2);
  EXPECT_THAT(wrong.err, HasSubstr("its token is not this job's"));
  EXPECT_THAT(RunTrainctl({"--join", Status().at("coordinator")}, worker).err,
              HasSubstr("needs a certificate"));
  job.AwaitStepAfter(Status().at("step"));
}

TEST_F(Daemons, OneWillNotListenWhereItMayNotOrCannot) {
  const TestDaemon first;
  for (const auto& [address, cause] : std::vector<std::pair<std::string, std::string>>{
           {"0.0.0.0:0", "needs mutual TLS"},
           {":0", "needs mutual TLS"},
           {"a b", "is not HOST:PORT"},
           {first.address(), first.address() + " on " + HostName() + ": Address already in use"}}) {
    const CommandResult result = RunTrainctl({"--listen", address}, {.program = "traind"});
    EXPECT_EQ(result.code, 2);
    EXPECT_THAT(result.err, HasSubstr(cause));
  }
}

TEST_F(Daemons, AHostThatIsAwayFrozenOrAnotherVersionIsNamedAndNothingStarts) {
  TestDaemon good;
  const std::string away = absl::StrCat("127.0.0.1:", FreePort());
  EXPECT_THAT(Refusal({"cluster.hosts=[" + good.address() + ", " + away + "]"}),
              HasSubstr("the daemon at " + away + " cannot be reached"));
  TestDaemon other({}, {.program = AnotherBuildOf("traind")});
  EXPECT_THAT(Refusal({HostsOf({&good, &other})}),
              AllOf(HasSubstr(other.address()), HasSubstr("another version")));
  kill(other.command().pid(), SIGSTOP);
  EXPECT_THAT(Refusal({HostsOf({&good, &other})}),
              AllOf(HasSubstr(other.address()), HasSubstr("did not answer in time")));
  EXPECT_THAT(Refusal({HostsOf({&good}), "cluster.device=cuda"}),
              HasSubstr("cuda cannot be used: on " + good.address()));
  EXPECT_THAT(good.command().err(), ::testing::Not(HasSubstr("started")));
}

TEST_F(Daemons, AnInterfaceThatAHostLacksIsNamed) {
  const TestDaemon daemon;
  const CommandResult result =
      RunTrainctl(LaunchWith({HostsOf({&daemon}), "cluster.interface=none0"}));
  EXPECT_EQ(result.code, 2);
  EXPECT_THAT(result.err, AllOf(HasSubstr(daemon.address()), HasSubstr("no such interface")));
  Train({HostsOf({&daemon}), "cluster.interface=lo", "--fresh"});
}

TEST_F(Daemons, DataThatOneHostLacksOrHasChangedIsNamedWithIt) {
  WriteTestFile("b/note", "");
  const TestDaemon first;
  const TestDaemon second({}, {.folder = "b"});
  for (const char* cause : {"No such file", "has other contents here"}) {
    const CommandResult result =
        RunTrainctl(LaunchWith({HostsOf({&first, &second}), kOwnInputs, "--fresh"}));
    EXPECT_EQ(result.code, 2);
    EXPECT_THAT(result.err, AllOf(HasSubstr("worker 1 (" + HostName()), HasSubstr("train-x.npy"),
                                  HasSubstr(cause), HasSubstr(second.address())));
    EXPECT_TRUE(AllGone(WorkerPids()));
    Samples::Random(101, 7).Write("b/train");
  }
}

TEST_F(Daemons, AWorkerThatLoadsDataForLongerThanTheFailureTimeoutIsSlowNotDead) {
  const std::string copy = WriteTestFile("b/train-x.npy", ReadText("train-x.npy"));
  const TestDaemon first;
  const TestDaemon second({}, {.folder = "b"});
  // Opening a file waits while somebody holds its lease.
  std::signal(SIGIO, SIG_IGN);
  const int lease = open(copy.c_str(), O_RDONLY | O_CLOEXEC);
  if (fcntl(lease, F_SETLEASE, F_WRLCK) != 0) GTEST_SKIP() << "this file system has no leases";
  RunningCommand job(
      LaunchWith({HostsOf({&first, &second}), kOwnInputs, "cluster.failure_timeout=2s"}));
  ASSERT_TRUE(Eventually([&] { return fcntl(lease, F_GETLEASE) != F_WRLCK; }));
  std::this_thread::sleep_for(std::chrono::seconds(4));  // The slow load itself.
  EXPECT_EQ(Status().at("state"), "starting");
  close(lease);
  EXPECT_EQ(job.Wait().code, 0);
}

TEST_F(Daemons, ADeviceIsRefusedWhileAJobHasIt) {
  const TestDaemon daemon;
  RunningCommand job(LaunchWith({kEndless, HostsOf({&daemon}), "name=first"}));
  job.AwaitStepAfter(0);
  EXPECT_THAT(Refusal({HostsOf({&daemon})}), AllOf(HasSubstr("cpu on " + daemon.address()),
                                                   HasSubstr("taken by the job \"first\"")));
  RunTrainctl({"stop", "run"});
  ExpectAnAgreedStop();
  Train({HostsOf({&daemon}), "output=second"});
}

TEST_F(Daemons, AKilledWorkerIsReplacedAndAKilledDaemonOutlived) {
  const TestDaemon first;
  TestDaemon second;
  const std::vector<std::string> overrides = EndlessGpt({HostsOf({&first, &second})});
  RunningCommand job(LaunchWith(overrides));
  kill(AwaitTraining(job, 2).at(1), SIGKILL);
  const int replacement = AwaitTraining(job, 2).at(1);
  EXPECT_THAT(second.Children(), testing::ElementsAre(replacement));
  kill(second.command().pid(), SIGKILL);
  AwaitTraining(job, 1);
  EXPECT_TRUE(AllGone({replacement}));
  EXPECT_THAT(job.err(), AllOf(::testing::StartsWith("warning: worker 1 (" + HostName()),
                               HasSubstr("Going on with 1 worker")));
  FinishAndExpectUnbrokenBits(job, overrides, {"cluster={workers: 2}"});
}

TEST_F(Daemons, AGuestOfAJobWithTlsFindsTheCertificatesThroughTheRun) {
  MakeCertificates("tls");
  const TestDaemon daemon({"--tls-dir", "tls"});
  RunningCommand job(LaunchWith({kEndless, HostsOf({&daemon}), "cluster.tls_dir=tls"}));
  AwaitTraining(job, 2);
  const auto guest = JoinRun();
  EXPECT_EQ(AwaitTraining(job, 3).back(), guest->pid());
}

TEST_F(Daemons, OneThatIsShutDownStopsItsJobAtAnAgreedStep) {
  const TestDaemon first;
  TestDaemon second;
  RunningCommand job(LaunchWith({kEndless, HostsOf({&first, &second})}));
  job.AwaitStepAfter(0);
  kill(second.command().pid(), SIGTERM);
  EXPECT_EQ(job.Wait().code, 128 + SIGTERM);
  ExpectAnAgreedStop();
  EXPECT_EQ(second.command().Wait().code, 0);
}

}  // namespace
}  // namespace lockstep
