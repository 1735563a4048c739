#pragma once

#include <string>
#include <vector>

#include "kernels/device.h"
#include "kernels/testing/cases.h"

namespace lockstep::kernel_testing {

// The row for a kernel of that name.
const KernelCases& RowOf(std::string_view kernel);

// The first `count` cases of a row, in f32 or bf16. Two in three promise aligned operands.
std::vector<Case> CasesOf(const KernelCases& row, DType floats, int count);

// The same for Matmul with an activation.
std::vector<Case> ActivatedMatmulCases(int count);
// And for those around logits.
std::vector<Case> LogitsMatmulCases(const Device& device, int count);

// Whether an operand or an instruction is f64, and the cases for a device that lacks that type.
bool NeedsF64(const Case& test);
std::vector<Case> WithoutF64(std::vector<Case> cases);

// As FindFault, for the first case that has one, which it names by its position. It prepares them
// all before it runs any, so that a device which compiles its kernels can do so side by side.
std::string FindFirstFault(Device& device, const std::vector<Case>& cases);

}  // namespace lockstep::kernel_testing
