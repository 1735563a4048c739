#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/device.h"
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
  bool keep_layout = false;  // Overrides ChooseLayouts, where the kernel allows it.
  // The input whose memory it takes, if their layouts turn out the same.
  std::optional<size_t> overwrites;
};

struct Case {
  kernel::Any op;
  std::vector<HostTensor> inputs;
  std::vector<Output> outputs;
  bool aligned = false;       // Whether the kernel is promised operands at kBufferAlignment.
  bool reproducible = false;  // As KernelSpec's.
};

struct KernelCases {
  std::string_view kernel;
  Case (*generate)(Dice&);
  int count;  // Seeds from 0 up to this cover the kernel's paths.
};

// One row for each kernel, in the order of kernel::Any.
std::span<const KernelCases> CaseTable();

// A row's case, whose f32 operands are some or all stored as bf16 if that is `floats`.
Case CaseOf(const KernelCases& row, int seed, DType floats = DType::kF32);

// A Matmul with an activation, for the devices that fuse one.
Case ActivatedMatmulCase(int seed);
// One that makes logits as the device wants them to lie, or takes their gradient back.
Case LogitsMatmulCase(int seed, const Device& device);

}  // namespace lockstep::kernel_testing
