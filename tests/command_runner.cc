#include "tests/command_runner.h"

#include <algorithm>
#include <filesystem>
#include <thread>

#include "comm/testing/ranks.h"
#include "kernels/base/file/test_folder.h"
#include "tests/run_files.h"
#include "tests/test_jobs.h"

namespace lockstep {

bool Eventually(const std::function<bool()>& condition, std::chrono::seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

bool AllGone(const std::vector<int>& pids) {
  return std::all_of(pids.begin(), pids.end(), [](int pid) {
    const std::string status = ReadText(absl::StrCat("/proc/", pid, "/status"));
    return status.empty() || status.find("(zombie)") != std::string::npos;
  });
}

RunningCommand::RunningCommand(const std::vector<std::string>& arguments,
                               const CommandOptions& options) {
  static int commands = 0;
  files_ = absl::StrCat("command-", ++commands);
  // Tests start in their runfiles.
  const std::string program =
      std::filesystem::absolute(std::filesystem::path("scheduler/cli") / options.program);
  const std::string script =
      absl::StrCat(R"(cd "$0" && exec >)", files_, ".out && cd ./", options.folder,
                   R"( && exec setsid "$@" )", options.redirection);
  SpawnOptions spawn = {.command = {"/bin/sh", "-c", script, TestPath("")},
                        .environment = options.environment,
                        .output = WriteTestFile(files_ + ".err", ""),
                        .cpus = options.cpus};
  spawn.environment.emplace("LOCKSTEP_CACHE", std::getenv("TEST_TMPDIR"));
  if (!options.sees_gpus) spawn.environment["CUDA_VISIBLE_DEVICES"] = "";
  spawn.command.insert(spawn.command.end(), options.launcher.begin(), options.launcher.end());
  spawn.command.push_back(program);
  spawn.command.insert(spawn.command.end(), arguments.begin(), arguments.end());
  child_ = std::make_unique<ChildProcess>(spawn);
}

std::string RunningCommand::out() const { return ReadText(files_ + ".out"); }
std::string RunningCommand::err() const { return ReadText(files_ + ".err"); }

void RunningCommand::AwaitStepAfter(int64_t step, const std::string& run) {
  const auto is_past = [&] { return Status(run).value("step", int64_t{0}) > step; };
  if (!Eventually([&] { return is_past() || child_->Poll(); }) || !is_past()) {
    throw Failure("the job never passed step ", step, ": ", err());
  }
}

CommandResult RunningCommand::Wait(std::chrono::seconds limit) {
  Eventually([&] { return child_->Poll().has_value(); }, limit);
  const std::optional<ExitStatus> status = child_->Poll();
  if (!status) throw Failure("the command hangs: ", err());
  return {status->signal != 0 ? -status->signal : status->code, out(), err()};
}

std::vector<std::string> LaunchWith(std::vector<std::string> extra) {
  extra.insert(extra.begin(), {"launch", "job.yaml"});
  return extra;
}

CommandResult RunTrainctl(const std::vector<std::string>& arguments,
                          const CommandOptions& options) {
  return RunningCommand(arguments, options).Wait();
}

CommandResult Train(const std::vector<std::string>& extra) {
  CommandResult result = RunTrainctl(LaunchWith(extra));
  if (result.code != 0) throw Failure("trainctl exited with ", result.code, ": ", result.err);
  return result;
}

std::map<std::string, std::string> SrunTask(int index, int count) {
  return {{"SLURM_JOB_ID", "7"},
          {"SLURM_STEP_ID", "0"},
          {"SLURM_STEP_NUM_NODES", "1"},
          {"SLURM_STEP_NUM_TASKS", absl::StrCat(count)},
          {"SLURM_PROCID", absl::StrCat(index)},
          {"SLURM_LOCALID", absl::StrCat(index)}};
}

void JobTest::SetUp() {
  if (const std::string why = WhyNoGloo(); !why.empty()) GTEST_SKIP() << why;
  WriteSmallJob();
}

}  // namespace lockstep
