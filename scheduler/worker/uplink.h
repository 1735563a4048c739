#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "scheduler/rpc/channel.h"

namespace lockstep {

// All that a worker says to the coordinator, written by a thread of its own. That thread keeps the
// heartbeat going however long a step takes, and no caller ever waits for the network.
class Uplink {
 public:
  explicit Uplink(WorkerChannel& channel);
  ~Uplink() { Close(); }

  // Stamps later reports with the generation, and starts the regular heartbeat or sets its pace.
  void Enter(int64_t generation, std::optional<std::chrono::milliseconds> heartbeat_interval = {});

  // Leaves at once, after everything noted before it.
  void Send(proto::Report report);

  // These ride on the next heartbeat. They wake no thread, so a step can afford them. Steps and
  // bytes are the generation's own.
  void NoteProgress(int64_t step, int64_t sent_bytes);
  // From then on it is reported in place of the resident peak.
  void NoteDevicePeak(int64_t bytes);
  void Note(const proto::StepMetrics& metrics);
  void Note(const proto::EvalMetrics& metrics);
  // Brings the next heartbeat forward to now.
  void Flush();

  // Sends what is unsent with the last figures, and hangs up. Later reports are dropped.
  void Close();

 private:
  struct Unsent {
    int64_t generation = 0;
    int64_t step = 0;
    int64_t sent_bytes = 0;
    std::optional<int64_t> device_peak;
    std::vector<proto::Metrics> metrics;
    std::vector<proto::Report> reports;
  };

  void Run();
  void WriteHeartbeats(const Unsent& unsent);

  WorkerChannel& channel_;
  std::mutex mutex_;
  std::condition_variable wake_;
  Unsent unsent_;
  int64_t sent_earlier_ = 0;  // In the generations before.
  std::chrono::milliseconds interval_ = std::chrono::hours(1);
  bool urgent_ = false;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace lockstep
