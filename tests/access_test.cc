// Who can reach a running job.
#include <gmock/gmock.h>

#include <filesystem>
#include <set>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "kernels/base/file/test_folder.h"
#include "tests/command_runner.h"
#include "tests/faults.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {
namespace {

using ::testing::AnyOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

std::string TokenOf(int worker) {
  const std::string environment = ReadText(absl::StrCat("/proc/", worker, "/environ"));
  const std::string name = "LOCKSTEP_TOKEN=";
  return environment.substr(environment.find(name) + name.size(), 64);
}

// In the kernel's hexadecimal, without the ports.
std::vector<std::string> ListeningAddresses(int pid) {
  std::set<std::string> open_files;
  std::error_code closed_meanwhile;
  for (const auto& link : std::filesystem::directory_iterator(absl::StrCat("/proc/", pid, "/fd"))) {
    open_files.insert(std::filesystem::read_symlink(link, closed_meanwhile));
  }
  std::vector<std::string> addresses;
  std::istringstream table(ReadText("/proc/net/tcp") + ReadText("/proc/net/tcp6"));
  for (std::string line; std::getline(table, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (fields.at(3) == "0A" && open_files.contains("socket:[" + fields.at(9) + "]")) {
      addresses.push_back(fields[1].substr(0, fields[1].find(':')));
    }
  }
  return addresses;
}

class Access : public JobTest {
 protected:
  void SetUp() override {
    JobTest::SetUp();
    if (IsSkipped()) return;
    job_ = std::make_unique<RunningCommand>(LaunchWith({kEndless}));
    job_->AwaitStepAfter(0);
  }

  static CommandResult JoinWith(const std::string& token) {
    return RunTrainctl({"--join", Status().at("coordinator")},
                       {.program = "traind", .environment = {{"LOCKSTEP_TOKEN", token}}});
  }

  std::unique_ptr<RunningCommand> job_;
};

TEST_F(Access, EveryProcessListensOnLoopbackOnly) {
  const auto is_loopback = AnyOf("0100007F", "0000000000000000FFFF00000100007F");
  EXPECT_THAT(ListeningAddresses(job_->pid()), ::testing::ElementsAre(is_loopback));
  for (const int worker : WorkerPids()) EXPECT_THAT(ListeningAddresses(worker), Each(is_loopback));
}

TEST_F(Access, TheTokenIsOnNoCommandLineAndInOneFileThatOnlyItsOwnerReads) {
  const std::string token = TokenOf(WorkerPids().at(0));
  ASSERT_THAT(token, ::testing::MatchesRegex("[0-9a-f]{64}"));
  for (const int pid : {job_->pid(), WorkerPids().at(0), WorkerPids().at(1)}) {
    EXPECT_THAT(ReadText(absl::StrCat("/proc/", pid, "/cmdline")), Not(HasSubstr(token)));
  }
  for (const auto& [name, text] : ReadFolder(".")) {
    EXPECT_EQ(text.find(token) != std::string::npos, name == "run/.contact") << name;
  }
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(TestPath("run/.contact")).permissions(),
            perms::owner_read | perms::owner_write);
  RunTrainctl({"stop", "run"});
  job_->Wait();
  EXPECT_FALSE(Exists("run/.contact"));
}

TEST_F(Access, AWorkerWithAnotherJobsTokenIsRefusedAndTrainingGoesOn) {
  RunningCommand other(LaunchWith({kEndless, "output=other", "cluster.workers=1"}));
  other.AwaitStepAfter(0, "other");
  const CommandResult wrong = JoinWith(TokenOf(WorkerPids("other").at(0)));
  EXPECT_EQ(wrong.code, 2);
  EXPECT_THAT(wrong.err, HasSubstr("its token is not this job's"));
  EXPECT_EQ(JoinWith("").code, 2);
  job_->AwaitStepAfter(Status().at("step"));
  EXPECT_EQ(WorkerPids().size(), 2U);
  const RunningCommand right(
      {"--join", Status().at("coordinator")},
      {.program = "traind", .environment = {{"LOCKSTEP_TOKEN", TokenOf(WorkerPids().at(0))}}});
  EXPECT_EQ(AwaitTraining(*job_, 3).back(), right.pid());
}

}  // namespace
}  // namespace lockstep
