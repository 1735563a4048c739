#pragma once

// Comes before any Highway header. Each instruction set compiles a kernel's file again, and the
// ones between these gain nothing here.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
