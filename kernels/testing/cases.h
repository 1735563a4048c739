#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/testing/dice.h"
#include "kernels/testing/host_tensor.h"

namespace lockstep::kernel_testing {

// An element may be off by relative · (|expected| + magnitude). The default allows nothing.
struct Tolerance {
  double relative = 0;
  double magnitude = 0;  // Of the terms that an element sums, which may cancel.
};

struct Output {
  TensorDesc desc;
  Tolerance tolerance;
  bool keep_layout = false;  // Overrides ChooseLayouts, where kernel::WritesAnyLayout.
  // The input whose memory it takes, if their layouts turn out the same.
  std::optional<size_t> overwrites;
};

struct Case {
  kernel::Any op;
  std::vector<HostTensor> inputs;
  std::vector<Output> outputs;
};

struct KernelCases {
  std::string_view kernel;
  Case (*generate)(Dice&);
  int count;  // Seeds from 0 up to this cover the kernel's paths.
};

// One row for each kernel, in the order of kernel::Any.
std::span<const KernelCases> CaseTable();

}  // namespace lockstep::kernel_testing
