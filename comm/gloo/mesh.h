#pragma once

#include <sys/socket.h>

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "comm/direct/mesh.h"
#include "comm/group_options.h"
#include "comm/store.h"

namespace gloo::transport {
class Context;
class UnboundBuffer;
}  // namespace gloo::transport

namespace lockstep {

// A Gloo pair to every other rank. Closing it fails the peers' transfers too.
class GlooMesh final : public Mesh {
 public:
  // Blocks until every pair is connected.
  GlooMesh(const GroupOptions& options, Store& store);
  ~GlooMesh() override;

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(peers_.size()); }
  void Send(int peer, std::span<const std::byte> bytes) override;
  void Receive(int peer, std::span<std::byte> bytes) override;
  void Finish(Clock::time_point deadline) override;
  void Close() override;

 private:
  struct Peer {
    std::unique_ptr<gloo::transport::UnboundBuffer> memory;
    std::string address;
    int sends = 0;
    int receives = 0;
  };

  std::string Listen(const GroupOptions& options);
  void ConnectTo(int peer, std::string_view pairs);
  // Runs Gloo calls, and turns their exceptions into an Error that names the pair.
  template <typename Action>
  void WithPeer(int peer, const char* trouble, const Action& action);

  int rank_;
  std::vector<sockaddr_storage> listeners_;  // Each connection has one of them at an end.
  std::shared_ptr<gloo::transport::Context> context_;
  std::vector<Peer> peers_;  // By rank; this rank's own is unused.
};

}  // namespace lockstep
