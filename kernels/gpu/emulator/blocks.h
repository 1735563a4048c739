#pragma once

#include <string>

#include "kernels/gpu/emulator/machine.h"

namespace lockstep::gpu::emulator {

struct LaunchShape {
  Machine::Position blocks;
  unsigned shared_bytes = 0;
};

// Runs a kernel's blocks one by one, each thread on a stack of its own. To expose races, each warp
// runs as far as it can before the next one starts, in an order that flips from launch to launch,
// and shared memory starts as NaN. Returns how the kernel broke a GPU's rules, or "". One thread at
// a time may call it.
std::string RunBlocks(const Module& module, const HostKernel& kernel, const LaunchShape& shape,
                      const void* arguments);

}  // namespace lockstep::gpu::emulator
