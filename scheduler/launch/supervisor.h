#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/base/os/signals.h"
#include "scheduler/checkpoint/archive.h"
#include "scheduler/coordinator/coordinator.h"
#include "scheduler/launch/generations.h"
#include "scheduler/launch/launcher.h"
#include "scheduler/report/reporter.h"

namespace lockstep {

// Runs a coordinator in the real world: it feeds it messages, exits, signals and time, and sleeps
// when there are none.
class Supervisor {
 public:
  Supervisor(CoordinatorOptions options, ControlServer& server, const EventWaiter& waiter,
             Launcher& launcher, Reporter& reporter, RunPaths paths, CheckpointArchive& archive,
             Generations& generations);

  // Starts the workers, sees the job through, and saves the model. `on_running` is called when
  // training first begins. No worker is left on return.
  Outcome Run(int max_restarts, std::function<void()> on_running);

 private:
  void Advance();
  void Serve();
  void ServeWhile(const std::function<bool()>& condition);
  void FillVacancies();
  void HearLauncher();
  void HearSignals();
  void LookForStopRequest();
  std::vector<proto::Machine> Survey(const proto::Command::Survey& survey);
  void PublishCheckpoints();
  void Save(const PlannedJob& planned);
  void ReadShard(int rank, const std::string& name, int64_t offset, std::span<std::byte> to);

  ControlServer& server_;
  const EventWaiter& waiter_;
  Launcher& launcher_;
  Reporter& reporter_;
  RunPaths paths_;
  CheckpointArchive& archive_;
  Generations& generations_;
  Coordinator coordinator_;
  int restarts_left_ = 0;
  bool has_heard_signal_ = false;
  Duration next_look_{};
};

}  // namespace lockstep
