#pragma once

#include "kernels/kernel_spec.h"

// The kernels that oneDNN runs on bf16: matrix products and convolutions.
namespace lockstep::cpu {

enum class Bf16Support : uint8_t {
  kNone,
  kEmulated,  // By AVX-512, several times slower than f32.
  kNative,
};
Bf16Support ProcessorBf16Support();

// Whether oneDNN can multiply this kernel's bf16 factors as they are.
bool SuitsBf16Products(const KernelSpec& spec);
// With few channels, our own f32 kernels are faster.
bool HasFewChannels(const KernelSpec& convolution);
// For a kernel that suits: asks in f32 for the other operands that oneDNN needs so.
void WidenAllButFactors(KernelSpec& spec);

}  // namespace lockstep::cpu
