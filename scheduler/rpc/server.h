#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/rpc/client.h"

namespace lockstep {

struct Incoming {
  ConnectionId from = 0;
  std::optional<proto::Report> report;  // Nothing: the connection has closed.
};

// Serves workers with no thread for each. A call that lacks the credentials is refused before
// any of its messages is read.
class ControlServer final : public Outbox {
 public:
  // Port 0 takes a free one. `wake` is called, from any thread, when there is something to take.
  ControlServer(const Endpoint& where, const Credentials& credentials, std::function<void()> wake);
  // Cancels the calls that are still open.
  ~ControlServer() override;

  const Endpoint& address() const;

  // What has arrived since the last call, in order.
  std::vector<Incoming> Take();
  void Send(ConnectionId to, std::shared_ptr<const proto::Command> command) override;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace lockstep
