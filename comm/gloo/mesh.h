#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "comm/group_options.h"
#include "comm/store.h"

namespace gloo::transport {
class Context;
class UnboundBuffer;
}  // namespace gloo::transport

namespace lockstep {

// A Gloo pair to every other rank. Messages between two ranks arrive in order. One thread at a time
// may use it, and any thread may close it. It throws only Error, and is dead once it has.
class GlooMesh {
 public:
  using Clock = std::chrono::steady_clock;

  // Blocks until every pair is connected.
  GlooMesh(const GroupOptions& options, Store& store);
  ~GlooMesh();

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(peers_.size()); }

  // Both only start a transfer. The two sides must agree on its size, and skip an empty one.
  void Send(int peer, std::span<const std::byte> bytes);
  void Receive(int peer, std::span<std::byte> bytes);
  // Blocks until every transfer that was started is done with its memory.
  void Finish(Clock::time_point deadline);

  // Fails every transfer, here and on the peers. On return none touches its memory any more.
  void Close();

 private:
  struct Peer {
    std::unique_ptr<gloo::transport::UnboundBuffer> memory;
    int sends = 0;
    int receives = 0;
  };

  std::string Listen(const GroupOptions& options);
  void ConnectTo(int peer, const std::string& published);
  // Runs Gloo calls, and turns their exceptions into an Error that names the pair.
  template <typename Action>
  void WithPeer(int peer, const char* trouble, const Action& action);

  int rank_;
  std::shared_ptr<gloo::transport::Context> context_;
  std::vector<Peer> peers_;  // By rank; this rank's own is unused.
};

}  // namespace lockstep
