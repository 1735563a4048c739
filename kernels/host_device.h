#pragma once

#include "kernels/device.h"

namespace lockstep {

// The address behind a buffer of a HostDevice.
template <typename T = std::byte>
T* HostAddress(Buffer buffer) {
  return reinterpret_cast<T*>(static_cast<std::byte*>(buffer.handle) + buffer.offset);
}

// The memory and stream of a device that computes in this process's own memory.
class HostDevice : public Device {
 public:
  bool is_host() const final { return true; }
  Stream& stream() final { return stream_; }
  std::optional<DeviceMemory> memory() const final { return std::nullopt; }
  std::unique_ptr<Allocation> Allocate(int64_t bytes) final;
  void Write(Buffer to, std::span<const std::byte> from) final;
  void Read(Buffer from, std::span<std::byte> to) final;
  std::unique_ptr<HostMirror> Mirror(int64_t bytes) final;
  std::function<void()> Record(std::function<void()> enqueue) final { return enqueue; }

 private:
  ImmediateStream stream_;
};

}  // namespace lockstep
