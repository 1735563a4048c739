#pragma once

#include "kernels/mps/runtime/functions.h"
#include "kernels/mps/runtime/queue.h"

namespace lockstep::mps {

// Device's functions of these names. The host can reach every buffer, so all that is left to do is
// to keep its accesses in the order of the queue.
class Transfers {
 public:
  Transfers(api::Gpu& gpu, Queue& queue, Functions& functions)
      : gpu_(gpu),
        queue_(queue),
        functions_(functions),
        pool_(std::make_shared<Pool>(gpu.facts())) {}

  DeviceMemory memory() const;
  std::unique_ptr<Allocation> Allocate(int64_t bytes);
  void Write(Buffer to, std::span<const std::byte> from);
  void Read(Buffer from, std::span<std::byte> to);
  std::unique_ptr<HostMirror> Mirror(int64_t bytes);

 private:
  class SharedMirror;

  std::shared_ptr<Block> Take(int64_t bytes);
  // Enqueues a copy.
  void Move(Buffer from, Buffer to, int64_t bytes);

  api::Gpu& gpu_;
  Queue& queue_;
  Functions& functions_;
  std::shared_ptr<Pool> pool_;
  int64_t staged_bytes_ = 0;  // Since Write last committed.
};

}  // namespace lockstep::mps
