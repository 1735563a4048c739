#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

// An Apple GPU for tests, made of the host. It supplies metal/api.h, so all of the back end but the
// Objective-C++ runs unchanged on top. Kernels run from the text that Metal would be given, with
// subnormal floats flushed to zero, as Apple's GPUs may. The reference's arithmetic stands in for
// Metal Performance Shaders, and reads the same GraphSpec. Work runs only when the host waits for
// it, so that a missing wait gives a wrong result. Breaking a rule of api.h fails a command buffer.
//
// These variables describe the machine: EMULATED_GPU_BYTES (16 GiB), EMULATED_METAL ("none" for no
// GPU, or the name of one from an older family), and EMULATED_METAL_FAILURE (the number of a
// queue's command buffer that times out).
namespace lockstep::mps::emulator {

struct Counters {
  std::atomic<int64_t> command_buffers;  // That were committed.
  std::atomic<int64_t> work_done;        // Dispatches and graphs that have run.
  std::atomic<int64_t> buffers;          // That were made, as are the next three.
  std::atomic<int64_t> libraries;
  std::atomic<int64_t> pipelines;
  std::atomic<int64_t> graphs;
};
Counters& Count();

// Source that is compiled from now on has `wrong` wherever it had `right`. With no arguments, it is
// left alone again. Both must live until then.
void PlantFault(std::string_view right = "", std::string_view wrong = "");

}  // namespace lockstep::mps::emulator
