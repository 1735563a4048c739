// Every kernel that is compiled ahead of time.
#include "kernels/cuda/source/language.cuh"
// Only after the language:
#include "kernels/gpu/source/kernels.h"

GPU_KERNELS(GPU_ENTRY)
