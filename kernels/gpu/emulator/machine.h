#pragma once

// What kernels that were compiled for the host share with the emulator that runs them. Like the
// kernels' own headers it includes nothing, so that generated source compiles in a moment.
namespace lockstep::gpu::emulator {

inline constexpr unsigned kSharedMemoryBytes = 48 << 10;

// The running thread's view.
struct Machine {
  struct Position {
    unsigned x = 0;
    unsigned y = 0;
  };

  Position thread;
  Position block;
  void (*barrier)() = nullptr;
  // Waits for the whole warp, and gives each lane's word.
  const unsigned long long* (*exchange)(unsigned long long word) = nullptr;
};

struct HostKernel {
  const char* name;
  unsigned argument_bytes;
  void (*run)(const void* arguments);
};

// What a compiled file exports, as the function LockstepModule.
struct Module {
  const HostKernel* kernels;
  unsigned count;
  const Machine** machine;  // For the emulator to set.
  void* shared_memory;
};

}  // namespace lockstep::gpu::emulator
