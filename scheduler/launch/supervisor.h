#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/training/traced_model.h"
#include "kernels/base/os/signals.h"
#include "scheduler/coordinator/coordinator.h"
#include "scheduler/launch/local_launcher.h"
#include "scheduler/report/reporter.h"
#include "scheduler/rpc/server.h"

namespace lockstep {

// Runs a coordinator in the real world: it feeds it messages, exits, signals and time, and sleeps
// when there are none.
class Supervisor {
 public:
  // The coordinator's address is filled in here.
  Supervisor(CoordinatorOptions options, const EventWaiter& waiter, LocalLauncher& launcher,
             Reporter& reporter);

  // Starts the workers, sees the job through, and saves the tensors to `model_path`. No worker is
  // left on return.
  Outcome Run(const std::vector<ModelTensor>& tensors, const std::string& model_path);

 private:
  void ServeWhile(const std::function<bool()>& condition);
  void Save(const std::vector<ModelTensor>& tensors, const std::string& path);

  const EventWaiter& waiter_;
  LocalLauncher& launcher_;
  Reporter& reporter_;
  std::string token_;
  ControlServer server_;
  Coordinator coordinator_;
};

}  // namespace lockstep
