#include "kernels/cpu/onednn/layouts.h"

namespace lockstep::cpu {

void MakeChannelsInnermost(KernelSpec& spec) {
  for (auto* operands : {&spec.inputs, &spec.outputs}) {
    for (TensorDesc& desc : *operands) (desc.rank() == 4 ? MakeChannelsLast : MakeRowMajor)(desc);
  }
}

dnnl::memory::data_type DataTypeOf(DType dtype) {
  return dtype == DType::kBf16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

dnnl::memory::desc Tagged(const Shape& shape, dnnl::memory::format_tag tag, DType dtype) {
  return {shape, DataTypeOf(dtype), tag};
}

dnnl::memory::desc ChannelsInnermost(const Shape& shape, DType dtype) {
  using Tag = dnnl::memory::format_tag;
  if (shape.size() == 4) return Tagged(shape, Tag::nhwc, dtype);
  return Tagged(shape, shape.size() == 2 ? Tag::ab : Tag::a, dtype);
}

}  // namespace lockstep::cpu
