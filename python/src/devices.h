#pragma once

#include <string_view>

#include "kernels/device.h"

// The process's devices, which any thread may use, but only while it holds the GIL. They let go of
// it during real work, keep their kernels, and check for Ctrl-C between kernels.
namespace lockstep::python {

Device& Cpu();
// "cpu", "cuda", "cuda:N" or "mps". Opens it at the first call.
Device& DeviceNamed(std::string_view name);

int CpuThreads();
void SetCpuThreads(int threads);
// For the child of a fork, which has lost OpenMP's threads and whoever held the CPU.
void ResetCpuAfterFork();

}  // namespace lockstep::python
