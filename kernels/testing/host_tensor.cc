#include "kernels/testing/host_tensor.h"

#include "kernels/reference/kernels.h"

namespace lockstep::kernel_testing {
namespace {

reference::Views ViewsOf(const std::vector<HostTensor>& tensors) {
  reference::Views views;
  for (const HostTensor& tensor : tensors) views.push_back(tensor.view());
  return views;
}

}  // namespace

HostTensor::HostTensor(const TensorDesc& layout)
    : desc(layout), bytes(layout.span_bytes(), kPoison) {}

HostTensor::HostTensor(const TensorDesc& layout, const std::function<double()>& next_value)
    : HostTensor(layout) {
  const reference::View elements = view();
  reference::ForEachIndex(desc.shape, [&](const auto& i) { elements[i] = next_value(); });
}

reference::View HostTensor::view() const { return {desc, const_cast<std::byte*>(bytes.data())}; }

HostTensor HostTensor::As(const TensorDesc& layout) const {
  HostTensor copy(layout);
  if (layout.dtype == desc.dtype) {
    reference::Run(kernel::Copy{}, {view()}, {copy.view()});
  } else {
    reference::Run(kernel::Elementwise{Expr::Identity(desc.dtype)}, {view()}, {copy.view()});
  }
  return copy;
}

std::vector<HostTensor> RunReference(const kernel::Any& op, const std::vector<HostTensor>& inputs,
                                     const std::vector<TensorDesc>& outputs) {
  std::vector<HostTensor> results(outputs.begin(), outputs.end());
  std::visit([&](const auto& kernel) { reference::Run(kernel, ViewsOf(inputs), ViewsOf(results)); },
             op);
  return results;
}

}  // namespace lockstep::kernel_testing
