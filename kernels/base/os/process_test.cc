#include "kernels/base/os/process.h"

#include <gmock/gmock.h>

#include <csignal>

#include "kernels/base/file/mapped_file.h"
#include "kernels/base/file/test_folder.h"
#include "kernels/base/os/cpus.h"
#include "kernels/base/os/signals.h"

namespace lockstep {
namespace {

SpawnOptions Shell(const std::string& script) {
  return {.command = {"/bin/sh", "-c", script}, .output = WriteTestFile("output", "")};
}

ExitStatus AwaitExit(ChildProcess& child) {
  const EventWaiter waiter;
  while (true) {
    if (const std::optional<ExitStatus> status = child.Poll()) return *status;
    waiter.Wait(std::chrono::hours(1));  // The child's end must wake it.
  }
}

TEST(ChildProcess, GetsItsEnvironmentAndWritesBothStreamsToItsFile) {
  SpawnOptions options = Shell("echo $GREETING; echo $PATH >&2; exit 3");
  options.environment = {{"GREETING", "hello"}, {"PATH", "/replaced"}};
  ChildProcess child(options);
  EXPECT_EQ(ToString(AwaitExit(child)), "exited with code 3");
  EXPECT_EQ(MapFile(options.output).text(), "hello\n/replaced\n");
}

TEST(ChildProcess, ReportsTheSignalThatKilledIt) {
  ChildProcess child(Shell("exec sleep 600"));
  EXPECT_EQ(child.Poll(), std::nullopt);
  child.Signal(SIGKILL);
  EXPECT_EQ(ToString(AwaitExit(child)), "was killed by signal 9 (SIGKILL)");
}

TEST(ChildProcess, DoesNotOutliveItsObjectEvenWhenStopped) {
  int pid = 0;
  {
    ChildProcess child(Shell("exec sleep 600"));
    child.Signal(SIGSTOP);
    pid = child.pid();
  }
  EXPECT_NE(kill(pid, 0), 0);
}

TEST(ChildProcess, GetsItsOwnCpusAndLeavesTheCallersAlone) {
  const std::vector<int> before = AllowedCpus();
  SpawnOptions options = Shell("grep Cpus_allowed_list /proc/self/status");
  options.cpus = {before.back()};
  ChildProcess child(options);
  AwaitExit(child);
  EXPECT_EQ(MapFile(options.output).text(),
            absl::StrCat("Cpus_allowed_list:\t", before.back(), "\n"));
  EXPECT_EQ(AllowedCpus(), before);
}

TEST(ChildProcess, NamesAProgramThatCannotStart) {
  const SpawnOptions options = {.command = {"/no/such"}, .output = WriteTestFile("output", "")};
  EXPECT_EQ(ErrorOf([&] { const ChildProcess child(options); }, ErrorKind::kFailed),
            "cannot start /no/such: No such file or directory");
}

TEST(Process, PeakResidentBytesRemembersFreedMemory) {
  constexpr int64_t kBytes = int64_t{64} << 20;
  EXPECT_LT(PeakResidentBytes(), kBytes);
  EXPECT_EQ(std::string(kBytes, 'x').find('y'), std::string::npos);
  EXPECT_GT(PeakResidentBytes(), kBytes);
}

TEST(Process, TokensAreLongAndDiffer) {
  EXPECT_THAT(RandomToken(), ::testing::MatchesRegex("[0-9a-f]{64}"));
  EXPECT_NE(RandomToken(), RandomToken());
}

}  // namespace
}  // namespace lockstep
