#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "kernels/base/os/network.h"
#include "proto/daemon.pb.h"
#include "scheduler/rpc/certificates.h"

namespace lockstep {

// The workers of one order. Destroying it kills them, and waits until they are gone.
class HostedJob {
 public:
  virtual ~HostedJob() = default;

  // What has happened since the last call. It never blocks.
  virtual std::vector<proto::News> TakeNews() = 0;
  virtual void Vacate(const proto::Vacancy& vacancy) = 0;
};

// What a daemon does, apart from gRPC. It is called from many threads.
class DaemonService {
 public:
  virtual ~DaemonService() = default;

  virtual proto::Host Describe() = 0;
  // Throws to refuse. The calling thread lives for as long as the result, and alone uses it.
  virtual std::unique_ptr<HostedJob> Start(const proto::Order& order) = 0;
};

// Serves that, and gRPC's standard health check.
class DaemonServer {
 public:
  // The most that a message to it may hold, and the most calls that it serves at once.
  static constexpr int kLargestMessage = 256 << 10;
  static constexpr int kMostCalls = 256;

  // Port 0 takes a free one.
  DaemonServer(const Endpoint& where, const std::optional<Certificates>& tls,
               DaemonService& service);
  // Ends the calls that are still open, and so their jobs.
  ~DaemonServer();

  const Endpoint& address() const;
  // The health check says NOT_SERVING from now on.
  void ReportClosing();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace lockstep
