#include "scheduler/worker/uplink.h"

#include <algorithm>
#include <utility>

#include "kernels/base/os/process.h"

namespace lockstep {

Uplink::Uplink(WorkerChannel& channel) : channel_(channel), thread_([this] { Run(); }) {}

void Uplink::Enter(int64_t generation,
                   std::optional<std::chrono::milliseconds> heartbeat_interval) {
  {
    const std::scoped_lock lock(mutex_);
    if (unsent_.generation != 0 && unsent_.generation != generation) {
      unsent_.step = 0;
      sent_earlier_ = unsent_.sent_bytes;
    }
    unsent_.generation = generation;
    interval_ = heartbeat_interval.value_or(interval_);
  }
  Flush();
}

void Uplink::Send(proto::Report report) {
  {
    const std::scoped_lock lock(mutex_);
    report.set_generation(unsent_.generation);
    unsent_.reports.push_back(std::move(report));
  }
  Flush();
}

void Uplink::NoteProgress(int64_t step, int64_t sent_bytes) {
  const std::scoped_lock lock(mutex_);
  unsent_.step = step;
  unsent_.sent_bytes = sent_earlier_ + sent_bytes;
}

void Uplink::NoteDevicePeak(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  unsent_.device_peak = bytes;
}

void Uplink::Note(const proto::StepMetrics& metrics) {
  const std::scoped_lock lock(mutex_);
  *unsent_.metrics.emplace_back().mutable_step() = metrics;
  unsent_.step = metrics.step();  // So that no heartbeat is behind the metrics that it carries.
}

void Uplink::Note(const proto::EvalMetrics& metrics) {
  const std::scoped_lock lock(mutex_);
  *unsent_.metrics.emplace_back().mutable_eval() = metrics;
}

void Uplink::Flush() {
  {
    const std::scoped_lock lock(mutex_);
    urgent_ = true;
  }
  wake_.notify_one();
}

void Uplink::Close() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  Flush();
  if (thread_.joinable()) thread_.join();
}

void Uplink::Run() {
  for (bool last = false; !last;) {
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, interval_, [this] { return urgent_; });
    urgent_ = false;
    last = closing_;
    const Unsent taken = {unsent_.generation,
                          unsent_.step,
                          unsent_.sent_bytes,
                          unsent_.device_peak,
                          std::exchange(unsent_.metrics, {}),
                          std::exchange(unsent_.reports, {})};
    lock.unlock();
    // A failed write needs no answer here: the reader finds that the call has ended.
    if (taken.generation != 0) WriteHeartbeats(taken);
    for (const proto::Report& report : taken.reports) channel_.Write(report);
  }
  channel_.HangUp();
}

// Writes more than one only if metrics have piled up, as behind a paused coordinator.
void Uplink::WriteHeartbeats(const Unsent& unsent) {
  constexpr size_t kMetricsPerMessage = 4096;
  size_t next = 0;
  do {
    proto::Report report;
    report.set_generation(unsent.generation);
    proto::Report::Heartbeat& heartbeat = *report.mutable_heartbeat();
    heartbeat.set_step(unsent.step);
    heartbeat.set_sent_bytes(unsent.sent_bytes);
    heartbeat.set_peak_bytes(unsent.device_peak ? *unsent.device_peak : PeakResidentBytes());
    for (const size_t end = std::min(next + kMetricsPerMessage, unsent.metrics.size()); next < end;
         ++next) {
      *heartbeat.add_metrics() = unsent.metrics[next];
    }
    channel_.Write(report);
  } while (next < unsent.metrics.size());
}

}  // namespace lockstep
