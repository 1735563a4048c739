#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "kernels/layouts.h"

namespace lockstep::cpu {

// Images go channels-last, and everything else row-major.
void MakeChannelsInnermost(KernelSpec& spec);

// For f32 or bf16.
dnnl::memory::data_type DataTypeOf(DType dtype);
dnnl::memory::desc Tagged(const Shape& shape, dnnl::memory::format_tag tag,
                          DType dtype = DType::kF32);
// Of an operand that MakeChannelsInnermost laid out.
dnnl::memory::desc ChannelsInnermost(const Shape& shape, DType dtype = DType::kF32);

}  // namespace lockstep::cpu
