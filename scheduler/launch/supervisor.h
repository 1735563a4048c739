#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/training/traced_model.h"
#include "kernels/base/os/signals.h"
#include "scheduler/coordinator/coordinator.h"
#include "scheduler/launch/launcher.h"
#include "scheduler/report/reporter.h"

namespace lockstep {

// Runs a coordinator in the real world: it feeds it messages, exits, signals and time, and sleeps
// when there are none.
class Supervisor {
 public:
  Supervisor(CoordinatorOptions options, ControlServer& server, const EventWaiter& waiter,
             Launcher& launcher, Reporter& reporter, RunPaths paths);

  // Starts the workers, sees the job through, and saves the tensors. `on_running` is called when
  // training begins. No worker is left on return.
  Outcome Run(const std::vector<ModelTensor>& tensors, const std::function<void()>& on_running);

 private:
  void ServeWhile(const std::function<bool()>& condition);
  void HearLauncher();
  void HearSignals();
  void LookForStopRequest();
  void Save(const std::vector<ModelTensor>& tensors);

  ControlServer& server_;
  const EventWaiter& waiter_;
  Launcher& launcher_;
  Reporter& reporter_;
  RunPaths paths_;
  Coordinator coordinator_;
  Duration next_look_{};
};

}  // namespace lockstep
