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
  Stream& stream() final { return stream_; }
  std::unique_ptr<Allocation> Allocate(int64_t bytes) final;
  void Write(Buffer to, std::span<const std::byte> from) final;
  void Read(Buffer from, std::span<std::byte> to) final;

 private:
  class ImmediateStream final : public Stream {
    void Synchronize() override {}
  };

  ImmediateStream stream_;
};

}  // namespace lockstep
