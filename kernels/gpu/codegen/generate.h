#pragma once

#include <cstdint>
#include <string>

#include "kernels/kernel_spec.h"

// Source for the kernels that depend on an expression, which is CUDA or Metal once the language's
// header and source/generated.h precede it. It has the strides as constants, and moves 16 bytes a
// thread where they and the spec's alignment allow. Each kernel takes an Operands: `count`, then
// the inputs and the outputs. None may be given an empty tensor. `wide` is as Target's.
namespace lockstep::gpu {

inline constexpr const char* kGeneratedName = "Generated";

struct GeneratedKernel {
  std::string source;
  int64_t count = 0;
  int64_t blocks = 1;
};

// Each result is rounded to its output's type.
GeneratedKernel GenerateElementwise(const Expr& expr, const KernelSpec& spec, DType wide);

// From one input to one output, bit for bit.
GeneratedKernel GenerateCopy(const KernelSpec& spec);

// How many parts, each a row of the grid, a reduction should be cut into to keep a GPU busy. It
// depends on the spec alone, so every GPU sums in the same order.
int64_t ReductionParts(const KernelSpec& spec);

// Reduces each result of `expr` into an output, all of one shape and layout. Each part writes a
// result of its own, and these lie one after another.
GeneratedKernel GenerateReduce(kernel::Reduction reduction, const Expr& expr,
                               const KernelSpec& spec, int64_t parts, DType wide);

// The type in which generated code computes values of `dtype`: f32 or `wide`.
DType LaneTypeOf(DType dtype, DType wide);

// The same kernel under another name, so that several can compile together.
std::string Renamed(const std::string& source, std::string_view name);

}  // namespace lockstep::gpu
