#pragma once

#include <memory>

#include "kernels/device.h"

// Runs a kernel on a few samples at a time, each piece on one thread. The shapes alone fix the
// pieces, so the result does not depend on the threads. It is also how a kernel that only knows f32
// takes bf16 operands: a thread widens a piece, runs the kernel and rounds the results, all within
// its cache, so no f32 copy is ever whole.
namespace lockstep::cpu {

// How the device deals with a kernel that it runs as it is, on one thread.
struct PlainKernels {
  void (*choose_layouts)(KernelSpec& spec);
  std::unique_ptr<Kernel> (*prepare)(const KernelSpec& spec, int threads);
};

// Whether the kernel treats its samples apart, has some in bf16, and has enough for the threads.
// ChooseLayoutsInPieces does not change that.
bool WidensInPieces(const KernelSpec& spec, int threads);

void ChooseLayoutsInPieces(KernelSpec& spec, const PlainKernels& plain);
std::unique_ptr<Kernel> PrepareInPieces(const KernelSpec& spec, int threads,
                                        const PlainKernels& plain);

// For a kernel with no empty operand, in the layouts and types that it would have whole. Its sums
// over the samples must be f32.
std::unique_ptr<Kernel> PrepareInPlainPieces(const KernelSpec& spec, int threads,
                                             const PlainKernels& plain);

}  // namespace lockstep::cpu
