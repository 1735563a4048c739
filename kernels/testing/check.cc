#include "kernels/testing/check.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/error.h"
#include "kernels/base/number_text.h"

namespace lockstep::kernel_testing {
namespace {

using kernel::IsAnyOf;

// Device memory between two runs of poison.
class GuardedBuffer {
 public:
  GuardedBuffer(Device& device, std::span<const std::byte> contents, int64_t misalignment)
      : device_(&device),
        start_(kGuardBytes + misalignment),
        image_(start_ + contents.size() + kGuardBytes, kPoison),
        allocation_(device.Allocate(std::ssize(image_))) {
    std::copy(contents.begin(), contents.end(), image_.begin() + start_);
    device.Write(allocation_->buffer(), image_);
  }

  Buffer buffer() const { return allocation_->buffer() + start_; }

  // Throws if a guard has changed.
  std::vector<std::byte> Read(std::string_view name) const {
    std::vector<std::byte> now(image_.size());
    device_->Read(allocation_->buffer(), now);
    if (!std::equal(now.begin(), now.begin() + start_, image_.begin()) ||
        !std::equal(now.end() - kGuardBytes, now.end(), image_.end() - kGuardBytes)) {
      throw Failure("wrote outside ", name);
    }
    return {now.begin() + start_, now.end() - kGuardBytes};
  }

 private:
  static constexpr int64_t kGuardBytes = 4 * kBufferAlignment;

  Device* device_;
  int64_t start_;
  std::vector<std::byte> image_;
  std::unique_ptr<Allocation> allocation_;
};

void CheckLayouts(const KernelSpec& asked, const KernelSpec& chosen) {
  if (IsAnyOf<kernel::Elementwise, kernel::Copy>(asked.op) && chosen.inputs != asked.inputs) {
    throw Failure("changed the layout of an input that may have any");
  }
  const auto check_types = [&](const auto& before, const auto& after) {
    for (size_t i = 0; i < before.size(); ++i) {
      const bool widens = before[i].dtype == DType::kBf16 && after[i].dtype == DType::kF32;
      if (before[i].dtype != after[i].dtype && !(widens && kernel::MixesFloats(asked.op))) {
        throw Failure("chose a type that an operand may not have");
      }
    }
  };
  check_types(asked.inputs, chosen.inputs);
  check_types(asked.outputs, chosen.outputs);
  const bool row_major =
      IsAnyOf<kernel::Matmul, kernel::ConvWeightGrad, kernel::ScatterAdd>(asked.op);
  for (const TensorDesc& output : chosen.outputs) {
    if (!(row_major ? output.IsRowMajor() : output.IsDense())) {
      throw Failure("chose a layout that an output may not have");
    }
  }
}

}  // namespace

KernelSpec ChooseSpec(const Device& device, const Case& test) {
  KernelSpec asked = {.op = test.op, .reproducible = test.reproducible};
  for (const HostTensor& input : test.inputs) asked.inputs.push_back(input.desc);
  for (const Output& output : test.outputs) {
    asked.outputs.push_back(TensorDesc::RowMajor(output.desc.dtype, output.desc.shape));
  }
  KernelSpec spec = asked;
  device.ChooseLayouts(spec);
  CheckLayouts(asked, spec);
  for (size_t i = 0; i < test.outputs.size(); ++i) {
    if (test.outputs[i].keep_layout) spec.outputs[i].strides = test.outputs[i].desc.strides;
  }
  if (test.aligned) spec.alignment = kBufferAlignment;
  return spec;
}

namespace {

// Runs the kernel with every operand `shift` elements, or steps of its alignment, past an aligned
// address.
std::vector<HostTensor> RunGuarded(Device& device, Kernel& kernel, const KernelSpec& spec,
                                   const Case& test, const std::vector<HostTensor>& inputs,
                                   int64_t shift) {
  std::vector<GuardedBuffer> memory;
  std::vector<Buffer> in;
  std::vector<Buffer> out;
  const auto place = [&](const HostTensor& tensor) {
    const int64_t step = std::max(SizeOf(tensor.desc.dtype), spec.alignment);
    return memory.emplace_back(device, tensor.bytes, shift * step).buffer();
  };
  in.reserve(inputs.size());
  for (const HostTensor& input : inputs) in.push_back(place(input));
  std::vector<HostTensor> outputs(spec.outputs.begin(), spec.outputs.end());
  std::vector<size_t> homes;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<size_t> twin = test.outputs[i].overwrites;
    const bool in_place = twin && spec.inputs[*twin].dtype == spec.outputs[i].dtype &&
                          spec.inputs[*twin].SameLayout(spec.outputs[i]);
    homes.push_back(in_place ? *twin : memory.size());
    out.push_back(in_place ? in[*twin] : place(outputs[i]));
  }
  const GuardedBuffer scratch(device, std::vector(kernel.scratch_bytes(), kPoison), 0);

  kernel.Enqueue(device.stream(), {in, out, scratch.buffer()});

  scratch.Read("its scratch");
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (std::count(homes.begin(), homes.end(), i) == 0 &&
        memory[i].Read("an input") != inputs[i].bytes) {
      throw Failure("changed input ", i);
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].bytes = memory[homes[i]].Read("an output");
    if (!outputs[i].desc.IsDense() && outputs[i].As(outputs[i].desc).bytes != outputs[i].bytes) {
      throw Failure("wrote in the gaps of output ", i);
    }
  }
  return outputs;
}

bool IsClose(double actual, double expected, const Output& output) {
  const Tolerance& tolerance = output.tolerance;
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected)) return actual == expected;
  // Two values that are close may still round to neighbours.
  const bool may_straddle = output.desc.dtype == DType::kBf16 && tolerance.relative > 0;
  return std::abs(actual - expected) <=
         tolerance.relative * (std::abs(expected) + tolerance.magnitude) +
             (may_straddle ? 0x1p-7 * std::abs(expected) : 0);
}

void CompareOutput(const Case& test, size_t number, const HostTensor& actual,
                   const HostTensor& expected) {
  if (actual.desc.SameLayout(expected.desc) && actual.bytes == expected.bytes) return;
  const reference::View actual_view = actual.view();
  const reference::View expected_view = expected.view();
  reference::ForEachIndex(expected.desc.shape, [&](const reference::Index& i) {
    if (IsClose(actual_view[i], expected_view[i], test.outputs[number])) return;
    throw Failure("output ", number, " at ", ToString(i), " is ", ExactText<double>(actual_view[i]),
                  ", not ", ExactText<double>(expected_view[i]));
  });
  if (IsAnyOf<kernel::Copy>(test.op) && actual.As(expected.desc).bytes != expected.bytes) {
    throw Failure("did not copy bit for bit");
  }
}

std::vector<HostTensor> CheckKernel(Device& device, const KernelSpec& spec, const Case& test,
                                    const std::vector<HostTensor>& expected) {
  std::vector<HostTensor> inputs = test.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].desc != spec.inputs[i]) inputs[i] = inputs[i].As(spec.inputs[i]);
  }
  const std::unique_ptr<Kernel> kernel = device.Prepare(spec);
  std::vector<HostTensor> first = RunGuarded(device, *kernel, spec, test, inputs, 0);
  const std::vector<HostTensor> second = RunGuarded(device, *kernel, spec, test, inputs, 3);
  for (size_t i = 0; i < expected.size(); ++i) {
    const bool widened = first[i].desc.dtype != expected[i].desc.dtype;
    CompareOutput(test, i, widened ? first[i].As(expected[i].desc) : first[i], expected[i]);
    if (first[i].bytes != second[i].bytes) throw Failure("output ", i, " differs when run again");
  }
  return first;
}

std::string Describe(const KernelSpec& spec) {
  std::string text;
  for (const auto* operands : {&spec.inputs, &spec.outputs}) {
    for (const TensorDesc& desc : *operands) {
      absl::StrAppend(&text, operands == &spec.inputs ? "\n  in  " : "\n  out ",
                      ToString(TensorType{desc.dtype, desc.shape}), " strides ",
                      ToString(desc.strides));
    }
  }
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.expr; }) absl::StrAppend(&text, "\n  ", ToString(op.expr));
        if constexpr (requires { op.window; }) {
          const auto& [stride, padding] = op.window;
          absl::StrAppend(&text, "\n  stride ", stride[0], "x", stride[1], ", padding ", padding[0],
                          "x", padding[1]);
        }
      },
      spec.op);
  return text;
}

}  // namespace

std::string FindFault(std::span<Device* const> devices, const Case& test) {
  std::vector<TensorDesc> layouts;
  layouts.reserve(test.outputs.size());
  for (const Output& output : test.outputs) layouts.push_back(output.desc);
  const std::vector<HostTensor> expected = RunReference(test.op, test.inputs, layouts);
  std::vector<HostTensor> first_results;
  for (size_t i = 0; i < devices.size(); ++i) {
    KernelSpec spec;
    try {
      spec = ChooseSpec(*devices[i], test);
      const std::vector<HostTensor> results = CheckKernel(*devices[i], spec, test, expected);
      if (i == 0) first_results = results;
      if (test.reproducible &&
          !std::ranges::equal(results, first_results, {}, &HostTensor::bytes, &HostTensor::bytes))
        throw Failure("gives other bits than device 0");
    } catch (const Error& error) {
      return absl::StrCat("device ", i, " (", devices[i]->name(), "): ", error.what(),
                          Describe(spec));
    }
  }
  return "";
}

}  // namespace lockstep::kernel_testing
