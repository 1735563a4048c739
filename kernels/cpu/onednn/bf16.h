#pragma once

#include "kernels/kernel_spec.h"

// On a CPU only matrix products and convolutions read bf16. The other kernels ask for f32.
namespace lockstep::cpu {

enum class Bf16Support : uint8_t {
  kNone,
  kEmulated,  // By AVX-512, several times slower than f32.
  kNative,
};
Bf16Support ProcessorBf16Support();

// Whether oneDNN can multiply this kernel's bf16 factors as they are.
bool SuitsBf16Products(const KernelSpec& spec);
// For such a kernel: asks in f32 for the other operands that oneDNN needs so.
void WidenAllButFactors(KernelSpec& spec);

}  // namespace lockstep::cpu
