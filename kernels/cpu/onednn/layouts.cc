#include "kernels/cpu/onednn/layouts.h"

namespace lockstep::cpu {

void MakeRowMajor(TensorDesc& desc) {
  if (!desc.IsRowMajor()) desc = TensorDesc::RowMajor(desc.dtype, desc.shape);
}

void MakeChannelsLast(TensorDesc& desc) {
  const TensorDesc wanted = TensorDesc::ChannelsLast(desc.dtype, desc.shape);
  if (!desc.SameLayout(wanted)) desc = wanted;
}

void MakeChannelsInnermost(KernelSpec& spec) {
  for (auto* operands : {&spec.inputs, &spec.outputs}) {
    for (TensorDesc& desc : *operands) (desc.rank() == 4 ? MakeChannelsLast : MakeRowMajor)(desc);
  }
}

dnnl::memory::desc Tagged(const Shape& shape, dnnl::memory::format_tag tag) {
  return {shape, dnnl::memory::data_type::f32, tag};
}

dnnl::memory::desc ChannelsInnermost(const Shape& shape) {
  using Tag = dnnl::memory::format_tag;
  if (shape.size() == 4) return Tagged(shape, Tag::nhwc);
  return Tagged(shape, shape.size() == 2 ? Tag::ab : Tag::a);
}

}  // namespace lockstep::cpu
