#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "scheduler/coordinator/coordinator.h"

namespace lockstep {

// A coordinator with workers that exist only as replies, and a clock that tests move.
// Worker N has connection N, runs on "node-N" and has pid 1000 + N.
class SimulatedCluster final : private Outbox, private JobObserver {
 public:
  struct Worker {
    bool alive = true;  // False: it neither answers nor sends heartbeats.
    int64_t step = 0;   // What its heartbeats say.
    int64_t generation = 0;
    std::string work;
    proto::Command::Prepare place;
    std::string neighbour;  // What it got from the store.
    bool training = false;
    bool votes_to_stop = false;
    bool dismissed = false;
  };

  explicit SimulatedCluster(const CoordinatorOptions& options);

  Coordinator& coordinator() { return coordinator_; }
  Worker& worker(int rank) { return workers_.at(rank); }
  const std::vector<JobStatus>& milestones() const { return milestones_; }
  const std::vector<proto::Metrics>& metrics() const { return metrics_; }
  const std::vector<std::string>& refusals() const { return refusals_; }
  const std::vector<std::string>& reminders() const { return reminders_; }
  const std::vector<std::string>& changes() const { return changes_; }
  size_t largest_command() const { return largest_command_; }

  // The byte that workers hold at an offset of every tensor.
  static std::byte StateAt(int64_t offset) { return static_cast<std::byte>(offset % 251); }

  void Join(ConnectionId connection, int slot);
  void JoinAll();
  void Report(int rank, const std::function<void(proto::Report&)>& fill);
  void Kill(int rank);
  void FinishTraining(std::optional<int64_t> step = std::nullopt);  // By default, the job's last.

  // Lets the workers answer until no command is left.
  void Settle();
  // Passes time with the coordinator ticking, and live workers sending heartbeats.
  void RunFor(Duration time);
  // Passes time in which the coordinator does not run, and ends with a tick.
  void PauseFor(Duration time);

 private:
  void Send(ConnectionId to, std::shared_ptr<const proto::Command> command) override;
  void OnMilestone(const JobStatus& status) override { milestones_.push_back(status); }
  void OnWaiting(const std::string& who) override { reminders_.push_back(who); }
  void OnChange(const std::string& text, bool /*is_fault*/) override { changes_.push_back(text); }
  void OnLog(int /*rank*/, const std::string& /*text*/) override {}
  void OnMetrics(const proto::Metrics& metrics) override { metrics_.push_back(metrics); }

  void Obey(int rank, const proto::Command& command);
  void Heartbeat(int rank);

  Duration now_ = std::chrono::hours(100);
  std::vector<Worker> workers_;
  std::deque<std::pair<ConnectionId, std::shared_ptr<const proto::Command>>> in_flight_;
  std::vector<JobStatus> milestones_;
  std::vector<proto::Metrics> metrics_;
  std::vector<std::string> refusals_;
  std::vector<std::string> reminders_;
  std::vector<std::string> changes_;
  size_t largest_command_ = 0;
  Coordinator coordinator_;
};

}  // namespace lockstep
