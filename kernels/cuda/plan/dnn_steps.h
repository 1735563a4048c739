#pragma once

#include "kernels/cuda/plan/chain.h"

// How kernels hand their operands to cuDNN.
namespace lockstep::cuda {

// With the strides that cuDNN tells layouts apart by, even on axes of size 1.
TensorDesc ImagesIn(ImageOrder order, DType dtype, const Shape& shape);

// The operand itself if it lies as `wanted` and is aligned for cuDNN, and otherwise scratch.
Operand PlaceFor(Chain& chain, const Operand& operand, const TensorDesc& wanted);
// Copies, unless the two are one place.
void CopyIfApart(Chain& chain, const Operand& from, const Operand& to);

// Null if cuDNN has no engine for the spec, which is in dnn_graph.h's terms.
const DnnPlan* FindDnnPlan(Chain& chain, const KernelSpec& spec);
// Adds that plan, between copies of the operands that do not lie as the spec has them. It gets a
// workspace of its own unless one is given.
void AddDnnPlan(Chain& chain, const DnnPlan& plan, const KernelSpec& spec,
                const std::vector<Operand>& inputs, const std::vector<Operand>& outputs,
                std::optional<Operand> workspace = {});

}  // namespace lockstep::cuda
