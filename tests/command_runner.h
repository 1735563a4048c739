#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kernels/base/os/process.h"

namespace lockstep {

// Polls a condition of other processes. The default limit only keeps a broken test from hanging.
bool Eventually(const std::function<bool()>& condition,
                std::chrono::seconds limit = std::chrono::seconds(60));

// A zombie counts as gone: an orphan's new parent may be slow to reap it.
bool AllGone(const std::vector<int>& pids);

struct CommandOptions {
  std::string program = "trainctl";
  std::map<std::string, std::string> environment;
  std::vector<int> cpus;
  std::string redirection;  // In the shell's words, such as ">&-".
  bool sees_gpus = false;   // Otherwise a machine's own GPUs would change what `auto` means.
  std::string folder;       // Where it runs, inside the test's.
  std::vector<std::string> launcher;  // A command that runs it, such as mpirun.
};

struct CommandResult {
  int code = 0;  // Minus the signal, if one killed it.
  std::string out;
  std::string err;
};

// trainctl or traind, running in the test's folder as the leader of a new process group.
class RunningCommand {
 public:
  explicit RunningCommand(const std::vector<std::string>& arguments,
                          const CommandOptions& options = {});

  int pid() const { return child_->pid(); }
  // What it has printed so far.
  std::string out() const;
  std::string err() const;
  // Waits until the status of `run` shows more than that many steps. Throws if it never does.
  void AwaitStepAfter(int64_t step, const std::string& run = "run");
  CommandResult Wait(std::chrono::seconds limit = std::chrono::seconds(60));

 private:
  std::string files_;  // What the names of its output files start with.
  std::unique_ptr<ChildProcess> child_;
};

// The arguments of `trainctl launch job.yaml EXTRA...`.
std::vector<std::string> LaunchWith(std::vector<std::string> extra = {});

CommandResult RunTrainctl(const std::vector<std::string>& arguments,
                          const CommandOptions& options = {});

// Runs `trainctl launch job.yaml EXTRA...`, and throws unless it exits with 0.
CommandResult Train(const std::vector<std::string>& extra = {});

// The variables that srun gives a task, when all are on one host.
std::map<std::string, std::string> SrunTask(int index, int count);

// Starts with the small job in the test's folder. Skips in a build that has no Gloo.
class JobTest : public ::testing::Test {
 protected:
  void SetUp() override;
};

}  // namespace lockstep
