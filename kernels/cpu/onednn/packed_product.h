#pragma once

#include "kernels/cpu/onednn/sequence.h"
#include "kernels/matrices.h"

// oneDNN has two matrix products. Its matmul primitive reads the factors mostly where they lie.
// Its GEMM packs both and prefetches the result, which is faster when the result is wide.
namespace lockstep::cpu {

// What a product is added to.
enum class Addend : uint8_t { kNone, kBias, kOutput };

bool PackingPays(const Matrices& b, Addend addend);

// Adds a Matmul kernel's product of single matrices. The GEMM takes its packing space, about 10 MiB
// for each thread, from the heap: it has no argument for a scratchpad.
void PlanPackedProduct(const Matrices& a, const Matrices& b, const Matrices& y, Addend addend,
                       Sequence& steps);

}  // namespace lockstep::cpu
