#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "kernels/gpu/emulator/machine.h"

// GPUs for tests, made of the host. It defines those functions of CUDA, cuBLASLt, cuDNN and NCCL
// that need a GPU, so the back end runs unchanged on top. Kernels run from their own source. The
// libraries' arithmetic is the reference's, read through NVIDIA's real descriptors. Work runs as
// late as CUDA's rules allow, only when the host waits for it, so that a missing event gives a
// wrong result.
//
// These variables describe the machine: EMULATED_GPUS (2), EMULATED_GPU_BYTES (80 GiB),
// EMULATED_CAPABILITY (90) and EMULATED_DRIVER (13000).
namespace lockstep::cuda::emulator {

using gpu::emulator::Module;

struct Counters {
  std::atomic<int64_t> launches;  // Calls that enqueue a kernel, ours or a library's.
  std::atomic<int64_t> graph_launches;
  std::atomic<int64_t> dnn_plans;  // Graphs that cuDNN has an engine for.
  std::atomic<int64_t> dnn_refusals;
  // Multiply-adds of the products that cuBLASLt was asked to plan, by whether they meet its
  // manual's conditions for the fastest kernels.
  std::atomic<int64_t> whole_terms;
  std::atomic<int64_t> ragged_terms;
  std::atomic<int64_t> cubins;     // Real ones that were loaded. Their kernels do nothing here.
  std::atomic<int64_t> work_done;  // Kernels and copies that have run.
};
Counters& Count();

// While it is set, releasing an NCCL communicator blocks, as it does beside a frozen peer.
std::atomic<bool>& NcclReleaseHangs();

// Devices that open from now on run these in place of our own kernels; with none, ours again.
void ReplaceOwnKernels(std::optional<Module> module);

}  // namespace lockstep::cuda::emulator
