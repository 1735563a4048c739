// Our kernels' own source, compiled for the host.
#include "kernels/cuda/emulator/cuda_on_host.h"
// Only after the language:
#include "kernels/cuda/source/generated.cuh"  // Here for the build's warnings and linters.
#include "kernels/cuda/source/kernels.cu"

LOCKSTEP_MODULE(GPU_KERNELS(LOCKSTEP_KERNEL))
