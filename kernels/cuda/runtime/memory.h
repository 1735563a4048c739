#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "kernels/cuda/runtime/stream.h"
#include "kernels/device.h"

namespace lockstep::cuda {

// One GPU's memory.
class Allocator {
 public:
  explicit Allocator(int gpu) : gpu_(gpu) {}

  // Aligned to 256 bytes. Throws with the figures if there is no room.
  std::unique_ptr<Allocation> Allocate(int64_t bytes);
  DeviceMemory memory() const;

 private:
  int gpu_;
  std::shared_ptr<std::atomic<int64_t>> held_ = std::make_shared<std::atomic<int64_t>>(0);
  int64_t peak_ = 0;
};

// Page-locked host memory, which a GPU reads and writes without the host's help.
class PinnedMemory {
 public:
  PinnedMemory(int gpu, int64_t bytes);

  std::span<std::byte> bytes() const { return {static_cast<std::byte*>(data_.get()), size_}; }

 private:
  Owned<void*, cudaFreeHost> data_;
  size_t size_;
};

std::unique_ptr<HostMirror> MakePinnedMirror(const GpuStream& stream, int64_t bytes);

}  // namespace lockstep::cuda
