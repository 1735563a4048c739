#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "kernels/buffer.h"
#include "kernels/kernel_spec.h"

namespace lockstep {

struct KernelArgs {
  std::span<const Buffer> inputs;  // Each at its operand's first element, aligned to one element.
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

// Memory and kernels. A device knows no graph, gradient or rank.
class Device {
 public:
  virtual ~Device() = default;

  // Such as "cpu".
  virtual std::string name() const = 0;
  // The stream that computes.
  virtual Stream& stream() = 0;

  // Undefined contents, aligned to kBufferAlignment. Throws if there is no room.
  virtual std::unique_ptr<Allocation> Allocate(int64_t bytes) = 0;
  // Both come after the work already on stream(), and are done with the host's memory on return.
  virtual void Write(Buffer to, std::span<const std::byte> from) = 0;
  virtual void Read(Buffer from, std::span<std::byte> to) = 0;

  // Rewrites the strides in `spec` to ones that Prepare accepts and that run fast. Inputs arrive
  // as they lie, and changing one costs the caller a copy. Outputs arrive row-major, and may leave
  // in any gapless order of their axes. Elementwise and Copy accept any strides, so their inputs
  // never change. The outputs of Matmul, ConvWeightGrad and ScatterAdd stay row-major, which is
  // how gradients travel.
  virtual void ChooseLayouts(KernelSpec& spec) const = 0;
  // Throws if the device lacks the kernel for these types.
  virtual std::unique_ptr<Kernel> Prepare(const KernelSpec& spec) = 0;
};

}  // namespace lockstep
