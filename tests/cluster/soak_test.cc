// A daemon that serves job after job.
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "tests/cluster/daemons.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

struct Footprint {
  int64_t descriptors = 0;
  int64_t threads = 0;
  int64_t kibibytes = 0;  // Of its own memory that is resident.

  explicit Footprint(int pid) {
    const std::string folder = absl::StrCat("/proc/", pid);
    descriptors = std::ranges::distance(std::filesystem::directory_iterator(folder + "/fd"));
    threads = std::ranges::distance(std::filesystem::directory_iterator(folder + "/task"));
    const std::string status = ReadText(folder + "/status");
    kibibytes =
        std::stoll(status.substr(status.find("RssAnon:") + std::string_view("RssAnon:").size()));
  }
};

class Soak : public JobTest {
 protected:
  // Of every ten, one loses a worker and one its launch.
  static void RunJob(TestDaemon& daemon, int number) {
    const std::string run = absl::StrCat("run-", number);
    const bool is_killed = number % 5 == 2;
    RunningCommand job(LaunchWith({HostsOf({&daemon}), "cluster.tls_dir=tls", "output=" + run,
                                   is_killed ? kEndless : "train.steps=2"}));
    if (is_killed) {
      job.AwaitStepAfter(0, run);
      kill(number % 10 == 2 ? WorkerPids(run).at(1) : job.pid(), SIGKILL);
      if (number % 10 == 2) {
        Eventually([&] { return job.err().find("Going on") != std::string::npos; });
        RunTrainctl({"stop", run});
      }
    }
    const CommandResult result = job.Wait();
    ASSERT_EQ(result.code, number % 10 == 7 ? -SIGKILL : 0) << result.err;
    ASSERT_TRUE(Eventually([&] { return daemon.Children().empty(); }));
  }
};

TEST_F(Soak, AHundredJobsLeaveNoProcessesDescriptorsOrMemoryBehind) {
  constexpr int kWarmUp = 20;  // gRPC and the allocator fill their pools.
  RunTrainctl({"certs", "tls"});
  TestDaemon daemon({"--tls-dir", "tls"});
  const int pid = daemon.command().pid();
  const Footprint idle(pid);
  for (int number = 0; number < kWarmUp; ++number) ASSERT_NO_FATAL_FAILURE(RunJob(daemon, number));
  const Footprint warm(pid);
  for (int number = 0; number < 100; ++number)
    ASSERT_NO_FATAL_FAILURE(RunJob(daemon, kWarmUp + number));

  EXPECT_TRUE(Eventually([&] { return Footprint(pid).descriptors <= idle.descriptors; }));
  EXPECT_TRUE(Eventually([&] { return Footprint(pid).threads <= warm.threads; }));
  const Footprint last(pid);
  for (const Footprint& one : {idle, warm, last})
    std::cout << one.descriptors << " descriptors, " << one.threads << " threads, " << one.kibibytes
              << " KiB\n";
#ifndef __SANITIZE_ADDRESS__  // It keeps freed memory on purpose.
  EXPECT_LT(last.kibibytes - warm.kibibytes, 1024);
#endif
}

}  // namespace
}  // namespace lockstep
