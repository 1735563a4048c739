#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "kernels/device.h"
#include "kernels/gpu/source/block.h"

namespace lockstep::gpu {

// Every block has kBlockThreads threads.
struct Grid {
  int64_t blocks = 1;
  int64_t blocks_y = 1;
  unsigned shared_bytes = 0;
};

// How a back end compiles and launches kernels, written and generated. Each takes one struct.
class Target {
 public:
  using Id = size_t;

  virtual ~Target() = default;

  // The type that source/language.h calls Wide: f64, or i64 where there is none.
  virtual DType wide() const = 0;
  // Throws unless every supported GPU can launch it.
  virtual void CheckLimits(const Grid& grid, size_t argument_bytes) const = 0;

  virtual Id Own(const char* name) = 0;
  // It is compiled at the next launch, together with all the others that are new by then.
  virtual Id Generated(std::string source) = 0;

  // As kernels see it. The host must not read through it.
  virtual Byte* AddressOf(Buffer buffer) const = 0;
  // The arguments point only into the buffers of `reachable`.
  virtual void Launch(Id kernel, const Grid& grid, std::span<const std::byte> arguments,
                      Stream& stream, const KernelArgs& reachable) = 0;
};

}  // namespace lockstep::gpu
