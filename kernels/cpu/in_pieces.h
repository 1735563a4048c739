#pragma once

#include <memory>

#include "kernels/device.h"

// Runs a kernel that only knows f32 on bf16 operands. Each thread widens a few samples, runs the
// kernel on them and rounds the results, all within its cache, so no f32 copy is ever whole.
namespace lockstep::cpu {

// How the device deals with a kernel that it runs as it is, on one thread.
struct PlainKernels {
  void (*choose_layouts)(KernelSpec& spec);
  std::unique_ptr<Kernel> (*prepare)(const KernelSpec& spec, int threads);
};

// Whether the kernel treats its samples apart, has some in bf16, and has enough for the threads.
// ChooseLayoutsInPieces does not change that.
bool RunsInPieces(const KernelSpec& spec, int threads);

void ChooseLayoutsInPieces(KernelSpec& spec, const PlainKernels& plain);
std::unique_ptr<Kernel> PrepareInPieces(const KernelSpec& spec, int threads,
                                        const PlainKernels& plain);

}  // namespace lockstep::cpu
