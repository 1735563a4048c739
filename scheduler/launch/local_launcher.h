#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kernels/base/os/process.h"
#include "scheduler/launch/local_layout.h"
#include "scheduler/report/run_paths.h"

namespace lockstep {

struct WorkerExit {
  int slot = 0;
  std::string host;
  int pid = 0;
  std::string how;  // Completes a sentence: "exited with code 3".
};

// The traind beside this program. Throws kFailed if there is none.
std::string FindWorkerProgram();

// Starts workers as children of this process, and says when they end. That is all it knows of them.
// None outlives this object, or the thread that starts them.
class LocalLauncher {
 public:
  LocalLauncher(std::string program, LocalLayout layout, RunPaths paths);

  void Start(const std::string& coordinator, const std::string& token);
  // The workers that have ended since the last call.
  std::vector<WorkerExit> TakeExits();
  // Kills those that are left, and waits until they are gone.
  void KillAll();

 private:
  std::map<std::string, std::string> ThreadEnvironment() const;

  std::string program_;
  LocalLayout layout_;
  RunPaths paths_;
  std::map<int, std::unique_ptr<ChildProcess>> children_;  // By slot.
};

}  // namespace lockstep
