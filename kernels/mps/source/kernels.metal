// Every kernel that is written by hand.
#include "kernels/mps/source/language.h"
// Only after the language:
#include "kernels/gpu/source/kernels.h"
#include "kernels/mps/source/average_pool.h"
#include "kernels/mps/source/deep_product.h"
#include "kernels/mps/source/move_bytes.h"

GPU_KERNELS(GPU_ENTRY)
MPS_KERNELS(GPU_ENTRY)
