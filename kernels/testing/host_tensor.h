#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "kernels/kernel_spec.h"
#include "kernels/reference/view.h"

namespace lockstep::kernel_testing {

// Fills memory that no kernel should read, or that it must overwrite. As floats it is NaN.
inline constexpr std::byte kPoison{0xFF};

// A tensor with its own memory, whose gaps hold poison.
struct HostTensor {
  explicit HostTensor(const TensorDesc& layout);
  HostTensor(const TensorDesc& layout, const std::function<double()>& next_value);

  reference::View view() const;
  // The same elements in another layout or float type.
  HostTensor As(const TensorDesc& layout) const;

  TensorDesc desc;
  std::vector<std::byte> bytes;
};

// What the reference device computes.
std::vector<HostTensor> RunReference(const kernel::Any& op, const std::vector<HostTensor>& inputs,
                                     const std::vector<TensorDesc>& outputs);

}  // namespace lockstep::kernel_testing
