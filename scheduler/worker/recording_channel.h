#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "kernels/base/error.h"
#include "scheduler/rpc/channel.h"

namespace lockstep {

// For tests: a coordinator that only listens.
class RecordingChannel final : public WorkerChannel {
 public:
  using Reports = std::vector<proto::Report>;

  bool Read(proto::Command& /*command*/) override { return false; }
  bool Write(const proto::Report& report) override {
    const std::scoped_lock lock(mutex_);
    reports_.push_back(report);
    written_.notify_all();
    return true;
  }
  void HangUp() override {}
  Error WhyEnded() override { return Failure("the call ended"); }

  // Returns all reports so far, once there are at least `count`.
  Reports Await(size_t count) {
    std::unique_lock lock(mutex_);
    written_.wait(lock, [&] { return reports_.size() >= count; });
    return reports_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable written_;
  Reports reports_;
};

}  // namespace lockstep
