#include "kernels/host_device.h"

#include <algorithm>

#include "kernels/base/host_memory.h"

namespace lockstep {
namespace {

class HostAllocation final : public Allocation {
 public:
  explicit HostAllocation(int64_t bytes) : memory_(AllocateHostMemory(bytes, kBufferAlignment)) {}
  Buffer buffer() const override { return {memory_.get(), 0}; }

 private:
  HostMemory memory_;
};

class ImmediateMirror final : public HostMirror {
 public:
  ImmediateMirror(Device& device, int64_t bytes) : device_(device), bytes_(bytes) {}

  std::span<std::byte> bytes() override { return bytes_; }
  void Fetch(Buffer from, std::span<std::byte> to) override { device_.Read(from, to); }
  void Deliver(std::span<const std::byte> from, Buffer to) override { device_.Write(to, from); }
  void Await() override {}

 private:
  Device& device_;
  std::vector<std::byte> bytes_;
};

}  // namespace

std::unique_ptr<HostMirror> HostDevice::Mirror(int64_t bytes) {
  return std::make_unique<ImmediateMirror>(*this, bytes);
}

std::unique_ptr<Allocation> HostDevice::Allocate(int64_t bytes) {
  return std::make_unique<HostAllocation>(bytes);
}

void HostDevice::Write(Buffer to, std::span<const std::byte> from) {
  std::copy(from.begin(), from.end(), HostAddress(to));
}

void HostDevice::Read(Buffer from, std::span<std::byte> to) {
  std::copy_n(HostAddress(from), to.size(), to.begin());
}

}  // namespace lockstep
