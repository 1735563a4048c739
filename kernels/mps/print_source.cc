// Prints the Metal that the device compiles, for other compilers to check: with "written" the
// kernels that are written by hand, and with "generated" those of the kernel table's expressions.
#include <cstdio>
#include <string_view>

#include "kernels/gpu/codegen/generate.h"
#include "kernels/mps/runtime/source.h"
#include "kernels/testing/table_run.h"

namespace lockstep::kernel_testing {
namespace {

std::string Generate(const Case& test) {
  KernelSpec spec = {.op = test.op, .alignment = test.aligned ? kBufferAlignment : 1};
  for (const HostTensor& input : test.inputs) spec.inputs.push_back(input.desc);
  for (const Output& output : test.outputs) spec.outputs.push_back(output.desc);
  if (spec.outputs[0].elements() == 0 || (!spec.inputs.empty() && spec.inputs[0].elements() == 0))
    return "";
  if (const auto* reduce = std::get_if<kernel::Reduce>(&test.op))
    return gpu::GenerateReduce(reduce->reduction, reduce->expr, spec, 1, DType::kI64).source;
  return gpu::GenerateElementwise(std::get<kernel::Elementwise>(test.op).expr, spec, DType::kI64)
      .source;
}

std::string GeneratedSamples() {
  std::vector<std::string> kernels;
  for (const char* row : {"Elementwise", "Reduce"}) {
    for (const Case& test : WithoutF64(CasesOf(RowOf(row), DType::kF32, 100)))
      kernels.push_back(Generate(test));
  }
  return mps::GeneratedSource(kernels);
}

}  // namespace
}  // namespace lockstep::kernel_testing

int main(int argc, char** argv) {
  const std::string_view which = argc == 2 ? argv[1] : "";
  if (which != "written" && which != "generated") {
    std::fputs("Usage: print_source written|generated\n", stderr);
    return 2;
  }
  const std::string source = which == "written" ? lockstep::mps::WrittenSource()
                                                : lockstep::kernel_testing::GeneratedSamples();
  return std::fputs(source.c_str(), stdout) < 0 ? 1 : 0;
}
