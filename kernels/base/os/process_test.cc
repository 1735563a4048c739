#include "kernels/base/os/process.h"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "kernels/base/file/mapped_file.h"
#include "kernels/base/file/test_folder.h"
#include "kernels/base/os/cpus.h"
#include "kernels/base/os/openers.h"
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

TEST(ChildProcess, HandsOverWhatItPrintedWithoutBlocking) {
  ChildProcess child({.command = {"/bin/sh", "-c", "echo out; echo err >&2"}, .captured = true});
  child.Wait();
  EXPECT_EQ(child.TakeOutput(100), "out\nerr\n");
  const ChildProcess silent({.command = {"/bin/sleep", "600"}, .captured = true});
  EXPECT_EQ(silent.TakeOutput(100), "");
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

TEST(Process, DiesWithItsParent) {
  Pipe watching = OpenPipe();
  Pipe living = OpenPipe();  // It ends when the orphan does.
  char byte = 0;
  const pid_t middle = fork();
  if (middle == 0) {
    const int parent = ProcessId();
    if (fork() != 0) _exit(read(watching.reader.number(), &byte, 1) == 1 ? 0 : 1);
    DieWithParent(parent);
    if (write(watching.writer.number(), "", 1) == 1) sleep(30);
    _exit(write(living.writer.number(), "", 1) == 1 ? 0 : 1);
  }
  close(living.writer.Release());
  int status = -1;
  waitpid(middle, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(read(living.reader.number(), &byte, 1), 0) << "the orphan lived on";
}

TEST(Process, KnowsItsFileAndItsMachine) {
  EXPECT_EQ(ExecutablePath(), std::filesystem::canonical(testing::internal::GetArgvs().front()));
  EXPECT_THAT(BootId(), ::testing::MatchesRegex("[-0-9a-fA-F]{36}"));
  EXPECT_GT(UsableMemory(), PeakResidentBytes());
  EXPECT_GE(std::ssize(AllowedCpus()), UsableCpus());
}

TEST(Process, TokensAreLongAndDiffer) {
  EXPECT_THAT(RandomToken(), ::testing::MatchesRegex("[0-9a-f]{64}"));
  EXPECT_NE(RandomToken(), RandomToken());
}

}  // namespace
}  // namespace lockstep
