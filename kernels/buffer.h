#pragma once

#include <cstddef>
#include <cstdint>

namespace lockstep {

inline constexpr int64_t kBufferAlignment = 64;

// A place in a device's memory. Only that device, and transports made for it, know what the
// handle is.
struct Buffer {
  void* handle = nullptr;
  int64_t offset = 0;  // In bytes.

  Buffer operator+(int64_t bytes) const { return {handle, offset + bytes}; }
  bool operator==(const Buffer&) const = default;
};

// Owns device memory. It may outlive its device.
class Allocation {
 public:
  virtual ~Allocation() = default;
  virtual Buffer buffer() const = 0;
};

// A queue of work that runs in order.
class Stream {
 public:
  virtual ~Stream() = default;
  // Blocks until the work enqueued so far is done.
  virtual void Synchronize() = 0;
};

// The host's: it runs work as it is enqueued.
class ImmediateStream final : public Stream {
 public:
  void Synchronize() override {}
};

}  // namespace lockstep
