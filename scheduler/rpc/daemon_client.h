#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "kernels/base/error.h"
#include "kernels/base/os/network.h"
#include "proto/daemon.pb.h"
#include "scheduler/rpc/certificates.h"

namespace lockstep {

// A launch's line to one daemon.
class DaemonClient {
 public:
  struct Listener {
    std::function<void(proto::News)> on_news;
    // The daemon refused the order (kBadInput) or was lost. It is not called after HangUp.
    std::function<void(const Error&)> on_failure;
  };

  DaemonClient(const Endpoint& address, const std::optional<Certificates>& tls);
  // Cancels the order, if its call is still open.
  ~DaemonClient();

  // Throws kBadInput with the reason.
  proto::Host Describe(std::chrono::nanoseconds limit);

  // Places one order, and never blocks. The listener is called from another thread.
  void Run(const proto::Order& order, Listener listener);
  // Never blocks. Returns false if the call has ended.
  bool Vacate(const proto::Vacancy& vacancy);
  // Has its workers killed.
  void HangUp();
  // Waits until they are gone, or the deadline.
  void AwaitEnd(std::chrono::steady_clock::time_point deadline);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace lockstep
