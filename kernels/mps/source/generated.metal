// What comes before generated kernels.

// Without fused multiply-adds each instruction rounds, so results do not depend on fusion.
#pragma METAL fp contract(off)

#include "kernels/mps/source/language.h"
// Only after the language:
#include "kernels/mps/source/integers.h"
