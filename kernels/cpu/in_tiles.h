#pragma once

#include <memory>

#include "kernels/cpu/in_pieces.h"

namespace lockstep::cpu {

// A product of two matrices that are not empty, as tiles of its result that the shapes alone fix.
// Each is a product on one thread, so the result does not depend on the threads.
std::unique_ptr<Kernel> PrepareProductInTiles(const KernelSpec& spec, int threads,
                                              const PlainKernels& plain);

}  // namespace lockstep::cpu
