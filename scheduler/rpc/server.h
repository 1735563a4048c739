#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/rpc/channel.h"

namespace lockstep {

struct Incoming {
  ConnectionId from = 0;
  std::optional<proto::Report> report;  // Nothing: the connection has closed.
};

// Serves workers on a free loopback port, with no thread for each. A call that lacks the token is
// refused before any of its messages is read.
class ControlServer final : public Outbox {
 public:
  // `wake` is called, from any thread, when there is something to take.
  ControlServer(std::string token, std::function<void()> wake);
  // Cancels the calls that are still open.
  ~ControlServer() override;

  // Such as "127.0.0.1:40123".
  const std::string& address() const;

  // What has arrived since the last call, in order.
  std::vector<Incoming> Take();
  void Send(ConnectionId to, std::shared_ptr<const proto::Command> command) override;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace lockstep
