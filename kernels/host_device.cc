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

}  // namespace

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
