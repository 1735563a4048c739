#pragma once

// What comes before a generated kernel.
#include "kernels/cuda/source/language.cuh"
// Only after the language:
#include "kernels/gpu/source/generated.h"
