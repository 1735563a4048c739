#pragma once

#include "kernels/kernel_spec.h"

// What devices ask of operands in Device::ChooseLayouts, and how their callers comply.
namespace lockstep {

// Each leaves alone the strides of a tensor that already lies so.
void MakeRowMajor(TensorDesc& desc);
void MakeChannelsLast(TensorDesc& desc);
// Asks for a row-major copy of a matrix unless the elements of each row already follow each other.
void PackRows(TensorDesc& matrix);

// Row-major, but for gaps that put the rows `pitch` elements apart.
TensorDesc WithPitch(const TensorDesc& desc, int64_t pitch);

// Asks for a bf16 operand in f32. It keeps the order of its axes, and still repeats where it did.
void Widen(TensorDesc& desc);
void WidenAll(KernelSpec& spec);

// The kernel that brings a tensor to another layout or float type. Where `to` repeats an element,
// `from` must too.
KernelSpec Conversion(TensorDesc from, TensorDesc to);

}  // namespace lockstep
