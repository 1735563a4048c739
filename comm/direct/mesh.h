#pragma once

#include <chrono>
#include <cstddef>
#include <span>

namespace lockstep {

// A link from this rank to every other. Messages between two ranks arrive in order. One thread at a
// time may use it, and any thread may close it. It throws only Error, and is dead once it has.
class Mesh {
 public:
  using Clock = std::chrono::steady_clock;

  virtual ~Mesh() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // The size in which it best moves what is to be summed; a multiple of 64, the same on all ranks.
  virtual size_t message_bytes() const { return size_t{1} << 20; }

  // Both only start a transfer. The two sides must agree on its size, and skip an empty one.
  virtual void Send(int peer, std::span<const std::byte> bytes) = 0;
  virtual void Receive(int peer, std::span<std::byte> bytes) = 0;
  // As Receive, for the only message from that peer in this round. Returns where it will lie from
  // Finish until the next round: in `room`, or in the mesh's own memory, which saves a copy.
  virtual const std::byte* Borrow(int peer, std::span<std::byte> room) {
    Receive(peer, room);
    return room.data();
  }
  // Blocks until every transfer that was started is done with its memory.
  virtual void Finish(Clock::time_point deadline) = 0;
  // Whether compute has stopped for the transfers, so that Finish may spin. Any thread may say so.
  virtual void SetAwaited(bool /*is_awaited*/) {}

  // Fails every transfer. On return none touches its memory any more.
  virtual void Close() = 0;
};

}  // namespace lockstep
