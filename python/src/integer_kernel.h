#pragma once

#include <memory>

#include "kernels/device.h"

// Devices compute integers in double precision, and saturate. On the host, this kernel gives eager
// code what NumPy does: all 64 bits, and results that wrap.
namespace lockstep::python {

// For one pointwise op whose operands and result are all integers or bools.
bool SuitsIntegerKernel(const KernelSpec& spec);
std::unique_ptr<Kernel> PrepareIntegerKernel(const KernelSpec& spec);

}  // namespace lockstep::python
