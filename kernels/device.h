#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "kernels/buffer.h"
#include "kernels/kernel_spec.h"

namespace lockstep {

struct KernelArgs {
  std::span<const Buffer> inputs;  // Each at its operand's first element.
  std::span<const Buffer> outputs;
  Buffer scratch;  // Aligned to kBufferAlignment; its contents are undefined.
};

// Work that is ready to run any number of times, without allocating.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual int64_t scratch_bytes() const { return 0; }
  virtual void Enqueue(Stream& stream, const KernelArgs& args) = 0;
};

// Host memory that a device copies to and from in the order of its stream, while the host goes on.
class HostMirror {
 public:
  virtual ~HostMirror() = default;

  virtual std::span<std::byte> bytes() = 0;
  // Both only enqueue a copy, for a part of bytes().
  virtual void Fetch(Buffer from, std::span<std::byte> to) = 0;
  virtual void Deliver(std::span<const std::byte> from, Buffer to) = 0;
  // Blocks until those copies are done. It does not wait for later work.
  virtual void Await() = 0;
};

struct DeviceMemory {
  int64_t total_bytes = 0;
  int64_t free_bytes = 0;
  int64_t peak_bytes = 0;  // The most that this object's allocations have held.
};

// Memory and kernels. A device knows no graph, gradient or rank. One thread at a time may use it,
// and it must outlive all that it makes but allocations.
class Device {
 public:
  virtual ~Device() = default;

  // Such as "cpu" or "cuda:1".
  virtual std::string name() const = 0;
  // Whether its buffers are the host's memory, and its work is done once it is enqueued.
  virtual bool is_host() const = 0;
  // The stream that computes.
  virtual Stream& stream() = 0;

  // Nothing for a host device.
  virtual std::optional<DeviceMemory> memory() const = 0;
  // Undefined contents, aligned to kBufferAlignment. Throws if there is no room.
  virtual std::unique_ptr<Allocation> Allocate(int64_t bytes) = 0;
  // Both come after the work already on stream(), and are done with the host's memory on return.
  // Only Read waits for that work.
  virtual void Write(Buffer to, std::span<const std::byte> from) = 0;
  virtual void Read(Buffer from, std::span<std::byte> to) = 0;
  virtual std::unique_ptr<HostMirror> Mirror(int64_t bytes) = 0;

  // Rewrites the strides in `spec` to ones that Prepare accepts and that run fast. Inputs arrive
  // as they lie, and changing one costs the caller a copy. Outputs arrive row-major, and may leave
  // in any gapless order of their axes. Elementwise and Copy accept any strides, so their inputs
  // never change. The outputs of Matmul, ConvWeightGrad and ScatterAdd stay row-major, which is
  // how gradients travel. Where kernel::MixesFloats, a bf16 operand may become f32, and the caller
  // then converts it.
  virtual void ChooseLayouts(KernelSpec& spec) const = 0;
  // Whether it gains by running this Matmul and its activation as one kernel.
  virtual bool FusesActivation(const KernelSpec& /*spec*/) const { return false; }
  // How many elements apart it wants rows of logits. If that is more than `classes`, its Matmul and
  // CrossEntropyGrad can also write rows that lie so.
  virtual int64_t PitchOfLogits(int64_t classes, DType /*dtype*/) const { return classes; }
  // Throws if the device lacks the kernel for these types.
  virtual std::unique_ptr<Kernel> Prepare(const KernelSpec& spec) = 0;

  // A function that does what `enqueue` does, perhaps by replaying a recording of it. So `enqueue`
  // must put the same work on stream() each time, and must not wait for it.
  virtual std::function<void()> Record(std::function<void()> enqueue) = 0;
};

}  // namespace lockstep
