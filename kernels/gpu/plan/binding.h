#pragma once

#include "kernels/gpu/plan/chain.h"
#include "kernels/gpu/source/arguments.h"

// From operands to the arguments and grids of our own kernels.
namespace lockstep::gpu {

Floats FloatsOf(const Call& call, const Operand& operand);
// A vector is the same row again and again.
Rows RowsOf(const Call& call, const Operand& operand);
Strided4d Strided4dOf(const Call& call, const Operand& operand);
Indices IndicesOf(const Call& call, const Operand& operand);

RowTeams TeamsFor(int64_t rows, int64_t columns);
Grid GridFor(const RowTeams& teams);
// One thread for each.
Grid GridFor(int64_t threads);

// Over the axes in `order`, outermost first. Throws past kMostLoops.
LoopNest LoopsOver(const TensorDesc& first, const TensorDesc& second, const Axes& order);

// Throws for a size that a kernel counts in an int, if it is too large for that.
int SmallSize(int64_t size);

// Asks for every vector of floats gapless and in f32, and for every matrix with gapless rows.
void PackVectorsAndRows(KernelSpec& spec);

}  // namespace lockstep::gpu
