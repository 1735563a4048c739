#include "scheduler/launch/local_launcher.h"

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "kernels/base/error.h"
#include "scheduler/worker/environment.h"

namespace lockstep {

std::string FindWorkerProgram() {
  const std::filesystem::path program =
      std::filesystem::path(ExecutablePath()).replace_filename("traind");
  if (std::error_code error; !std::filesystem::exists(program, error)) {
    throw Failure(program.string(), " is missing. trainctl starts the traind in its own folder");
  }
  return program;
}

LocalLauncher::LocalLauncher(std::string program, LocalLayout layout, RunPaths paths)
    : program_(std::move(program)), layout_(std::move(layout)), paths_(std::move(paths)) {}

std::map<std::string, std::string> LocalLauncher::ThreadEnvironment() const {
  // Kernels are prepared for a number of threads, so no inherited setting may change it.
  const std::string threads = absl::StrCat(layout_.threads);
  std::map<std::string, std::string> environment = {
      {"OMP_NUM_THREADS", threads}, {"OMP_THREAD_LIMIT", threads}, {"OMP_DYNAMIC", "false"}};
  // With more threads than CPUs, one that spins takes the CPU from the one that it waits for.
  if (layout_.oversubscribed() && std::getenv("OMP_WAIT_POLICY") == nullptr) {
    environment["OMP_WAIT_POLICY"] = "passive";
  }
  return environment;
}

void LocalLauncher::Start(const std::string& coordinator, const std::string& token) {
  SpawnOptions options = {.command = {program_, "--join", coordinator},
                          .environment = ThreadEnvironment()};
  options.environment[kTokenVariable] = token;
  options.environment[kParentVariable] = absl::StrCat(ProcessId());
  for (int slot = 0; slot < layout_.workers; ++slot) {
    options.environment[kSlotVariable] = absl::StrCat(slot);
    options.output = paths_.worker_log(slot);
    if (!layout_.cpus.empty()) options.cpus = layout_.cpus[slot];
    auto child = std::make_unique<ChildProcess>(options);
    children_[slot] = std::move(child);
  }
}

std::vector<WorkerExit> LocalLauncher::TakeExits() {
  std::vector<WorkerExit> exits;
  for (const auto& [slot, child] : children_) {
    if (const std::optional<ExitStatus> status = child->Poll()) {
      exits.push_back({slot, HostName(), child->pid(), ToString(*status)});
    }
  }
  for (const WorkerExit& exit : exits) children_.erase(exit.slot);
  return exits;
}

void LocalLauncher::KillAll() {
  // All at once, so that they give back their memory side by side.
  for (const auto& [slot, child] : children_) child->Signal(SIGKILL);
  children_.clear();
}

}  // namespace lockstep
