#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "comm/direct/mesh.h"
#include "comm/shm/neighbours.h"
#include "kernels/base/error.h"

namespace lockstep {

// Links to the neighbours alone. Finish moves the bytes, and makes no system call unless it has to
// wait.
class ShmMesh final : public Mesh {
 public:
  ShmMesh(int rank, int size, Neighbourhood neighbourhood);

  bool Reaches(int peer) const { return link_of_[peer] != nullptr; }

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(link_of_.size()); }
  size_t message_bytes() const override { return slot_bytes_; }
  void Send(int peer, std::span<const std::byte> bytes) override;
  void Receive(int peer, std::span<std::byte> bytes) override;
  const std::byte* Borrow(int peer, std::span<std::byte> room) override;
  void Finish(Clock::time_point deadline) override;
  void SetAwaited(bool is_awaited) override {
    is_awaited_.store(is_awaited, std::memory_order_relaxed);
  }
  void Close() override;

 private:
  struct Link {
    int peer = 0;
    const Neighbour* neighbour = nullptr;
    Inbox::Ring out;
    Inbox::Ring in;
    // What is left of each message. One that is borrowed has no address.
    std::vector<std::span<const std::byte>> sends;
    std::vector<std::pair<std::byte*, size_t>> receives;
    uint64_t sent = 0;  // These count pieces.
    uint64_t known_taken = 0;
    uint64_t received = 0;
    uint64_t returned = 0;
    bool is_gone = false;

    bool is_busy() const { return !sends.empty() || !receives.empty(); }
  };

  // Each does what it can at once, and returns whether that was anything.
  bool Advance();
  bool Push(Link& link) const;
  bool Pull(Link& link) const;
  static void ReturnSlots(Link& link);
  static void Wake(const Link& link);

  const Link* FirstBusy() const;
  void Sleep(Clock::time_point deadline);
  Error Lost(const Link& link, std::string_view why) const;

  int rank_;
  Neighbourhood neighbourhood_;
  size_t slot_bytes_;
  std::vector<Link> links_;
  std::vector<Link*> link_of_;  // By rank.
  std::atomic<bool> is_awaited_ = true;
  std::atomic<bool> is_closed_ = false;
  std::mutex finishing_;
};

}  // namespace lockstep
