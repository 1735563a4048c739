#pragma once

#include <nccl.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <thread>

#include "comm/group_options.h"
#include "comm/store.h"
#include "kernels/base/error.h"

namespace lockstep {

// A non-blocking NCCL communicator, and a thread that aborts it on the first failure: NCCL's own, a
// missed deadline, or Fail. That ends its kernels, and so frees whoever waits for them. CUDA graphs
// that hold its collectives must be destroyed before it is.
class NcclSession {
 public:
  NcclSession(const GroupOptions& options, Store& store, int gpu);
  ~NcclSession();

  // Makes the calls as one group, and returns once NCCL has put them on their stream. `calls` gives
  // the first result that is an error, if any is.
  void Enqueue(const std::function<ncclResult_t(ncclComm_t)>& calls);

  // As Communicator::Supervise. Calls may nest.
  void Supervise(const std::function<void()>& block);

  // The first cause stays. Any thread may call it.
  void Fail(const Error& error);
  void ThrowIfFailed();

 private:
  using Clock = std::chrono::steady_clock;

  void Watch();
  void AwaitRelease();
  void Join(const GroupOptions& options, Store& store);
  void Leave();
  // These need the mutex.
  void Note(ncclResult_t result);
  bool IsBusy();
  void Settle(std::unique_lock<std::mutex>& lock, Clock::time_point deadline);

  const int rank_;
  const int gpu_;
  const std::chrono::milliseconds patience_;
  std::mutex mutex_;  // NCCL takes one call on a communicator at a time.
  std::condition_variable changed_;
  ncclComm_t comm_ = nullptr;
  std::optional<Error> error_;
  std::optional<Clock::time_point> deadline_;  // While the host waits.
  std::future<void> released_;
  std::thread watchdog_;
};

}  // namespace lockstep
