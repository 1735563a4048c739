#pragma once

#include <memory>

#include "kernels/device.h"

// Plain loops on one thread, for what no job needs: the f64 kernels that the CPU device lacks, and
// products so small that calling its library would take longer.
namespace lockstep::python {

bool SuitsPlainKernel(const KernelSpec& spec);
void ChoosePlainLayouts(KernelSpec& spec);
std::unique_ptr<Kernel> PreparePlainKernel(const KernelSpec& spec);

}  // namespace lockstep::python
