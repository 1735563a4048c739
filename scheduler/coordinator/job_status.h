#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proto/control.pb.h"
#include "scheduler/coordinator/outcome.h"

namespace lockstep {

struct WorkerStatus {
  int rank = 0;
  std::string host;
  int pid = 0;  // 0 until the worker has been heard of.
  std::string device;
  int threads = 0;
  int64_t peak_bytes = 0;
  int64_t sent_bytes = 0;
  int slot = rank;  // It names the worker and its log, whatever its rank becomes.
};

struct ProcessIdentity {
  std::string host;
  int pid = 0;
  std::string boot;  // Its BootId.
};

struct JobStatus {
  JobState state = JobState::kStarting;
  int64_t step = 0;  // The last that has finished.
  int64_t steps = 0;
  std::optional<proto::EvalMetrics> eval;  // The latest.
  std::string error;
  std::optional<int> exit_code;
  std::string coordinator;  // Its address.
  ProcessIdentity launch;
  std::string backend;  // Once the workers have joined, if there are several.
  std::vector<WorkerStatus> workers;
  std::vector<WorkerStatus> standby;  // Those that the layout has no use for. They have no rank.
};

// Hears what a job does. Its methods do not throw.
class JobObserver {
 public:
  virtual ~JobObserver() = default;

  // Called when all workers have joined, and again before each generation is told to train.
  virtual void OnMilestone(const JobStatus& status) = 0;
  // Called now and then while some workers are late.
  virtual void OnWaiting(const std::string& who_has_joined) = 0;
  // Whole sentences on workers that have come or gone.
  virtual void OnChange(const std::string& /*text*/, bool /*is_fault*/) {}
  virtual void OnLog(int slot, const std::string& text) = 0;
  virtual void OnWarning(const std::string& /*warning*/) {}  // Once for each text.
  virtual void OnMetrics(const proto::Metrics& metrics) = 0;
};

}  // namespace lockstep
