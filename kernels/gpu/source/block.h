#pragma once

#include "kernels/gpu/source/language.h"

// The shape of a block, which kernels and the code that launches them agree on. Metal calls a block
// a threadgroup, and a warp a SIMD-group.
namespace lockstep::gpu {

GPU_CONSTANT unsigned kWarpThreads = 32;
GPU_CONSTANT unsigned kBlockThreads = 256;
// What FoldAcross needs.
GPU_CONSTANT unsigned kFoldSharedBytes = kBlockThreads * 8;

struct Thread {
  unsigned index;  // In its block.
  unsigned block, block_y;
  GPU_SHARED Byte* shared;  // The block's memory, aligned to 16 bytes.
};

}  // namespace lockstep::gpu
