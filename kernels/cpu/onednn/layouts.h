#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "kernels/kernel_spec.h"

namespace lockstep::cpu {

// Each leaves alone the strides of a tensor that already lies so.
void MakeRowMajor(TensorDesc& desc);
void MakeChannelsLast(TensorDesc& desc);

// Images go channels-last, and everything else row-major.
void MakeChannelsInnermost(KernelSpec& spec);

dnnl::memory::desc Tagged(const Shape& shape, dnnl::memory::format_tag tag);
// Of an operand that MakeChannelsInnermost laid out.
dnnl::memory::desc ChannelsInnermost(const Shape& shape);

}  // namespace lockstep::cpu
