#pragma once

#include <memory>

#include "kernels/device.h"

// The f64 kernels that the CPU device lacks, since no job needs them, but that NumPy's users do.
// They are plain loops on one thread.
namespace lockstep::python {

bool NeedsDoubleKernel(const KernelSpec& spec);
void ChooseDoubleLayouts(KernelSpec& spec);
std::unique_ptr<Kernel> PrepareDoubleKernel(const KernelSpec& spec);

}  // namespace lockstep::python
