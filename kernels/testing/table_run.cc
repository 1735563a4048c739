#include "kernels/testing/table_run.h"

#include <array>

#include "kernels/base/error.h"
#include "kernels/testing/check.h"

namespace lockstep::kernel_testing {
namespace {

std::vector<Case> Seeded(int count, const std::function<Case(int seed)>& make) {
  std::vector<Case> cases(count);
  for (int seed = 0; seed < count; ++seed) {
    cases[seed] = make(seed);
    cases[seed].aligned = seed % 3 != 0;
  }
  return cases;
}

}  // namespace

const KernelCases& RowOf(std::string_view kernel) {
  for (const KernelCases& row : CaseTable()) {
    if (row.kernel == kernel) return row;
  }
  throw Failure("the table has no row for ", kernel);
}

std::vector<Case> CasesOf(const KernelCases& row, DType floats, int count) {
  return Seeded(count, [&](int seed) { return CaseOf(row, seed, floats); });
}

std::vector<Case> ActivatedMatmulCases(int count) { return Seeded(count, ActivatedMatmulCase); }

std::vector<Case> LogitsMatmulCases(const Device& device, int count) {
  return Seeded(count, [&](int seed) { return LogitsMatmulCase(seed, device); });
}

bool NeedsF64(const Case& test) {
  bool needs = false;
  for (const HostTensor& input : test.inputs) needs |= input.desc.dtype == DType::kF64;
  for (const Output& output : test.outputs) needs |= output.desc.dtype == DType::kF64;
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.expr; }) {
          for (const Instruction& step : op.expr.code) needs |= step.dtype == DType::kF64;
        }
      },
      test.op);
  return needs;
}

std::vector<Case> WithoutF64(std::vector<Case> cases) {
  std::erase_if(cases, NeedsF64);
  return cases;
}

std::string FindFirstFault(Device& device, const std::vector<Case>& cases) {
  for (const Case& test : cases) {
    try {
      device.Prepare(ChooseSpec(device, test));
    } catch (const Error&) {
      break;  // FindFault describes it.
    }
  }
  for (size_t i = 0; i < cases.size(); ++i) {
    const std::string fault = FindFault(std::array{&device}, cases[i]);
    if (!fault.empty()) return absl::StrCat("case ", i, ", ", fault);
  }
  return "";
}

}  // namespace lockstep::kernel_testing
