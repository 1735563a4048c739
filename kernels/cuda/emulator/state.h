#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstdio>
#include <functional>
#include <mutex>
#include <string>

#include "kernels/cuda/emulator/emulator.h"

// What the emulator's own files share.
namespace lockstep::cuda::emulator {

// One lock covers everything, and is held while work runs.
std::mutex& Mutex();

int64_t Setting(const char* variable, int64_t fallback);
int CurrentGpu();

// Prints how the caller broke a documented rule, and returns the status.
template <typename Status>
Status Refuse(Status status, const char* rule) {
  std::fprintf(stderr, "emulator: %s\n", rule);
  return status;
}

// What cudaLibraryLoadData takes for a module.
std::string ImageOf(const Module& module);

// These need the lock. Work gives its fault, or "".
cudaError_t Enqueue(cudaStream_t stream, std::function<std::string()> work);
cudaError_t EnqueueKernel(cudaStream_t stream, std::function<std::string()> work);
// A GPU's collectives run one at a time, in the order of their launch, as NCCL may have them do. So
// ranks that use their communicators in different orders deadlock here.
cudaError_t EnqueueCollective(cudaStream_t stream, std::function<std::string()> work);
cudaError_t Drain(cudaStream_t stream);
cudaError_t DrainGpu(int gpu);
// Whether this thread has begun a capture, in which it may not allocate, free or wait.
bool IsCapturing();
// Whether the bytes lie in one allocation on a GPU.
bool IsOnGpu(const void* address, int64_t bytes);

}  // namespace lockstep::cuda::emulator
