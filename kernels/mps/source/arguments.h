#pragma once

#include "kernels/gpu/source/arguments.h"

// What the kernels that only Metal needs take.
namespace lockstep::gpu {

struct AveragePoolArgs {
  PoolGeometry pool;
  Strided4d x, y;
};

struct AveragePoolGradArgs {
  PoolGeometry pool;
  Strided4d dy, dx;
};

struct MatrixStack {
  Floats floats;
  Int64 step, row_stride, column_stride;
  int rows, columns;
};

struct DeepProductArgs {
  MatrixStack a, b_transposed, y;
};

GPU_CONSTANT int kMovedBytes = 16;  // By each thread.

struct MoveBytesArgs {
  Int64 count;
  GPU_DEVICE Byte* from;
  GPU_DEVICE Byte* to;
};

}  // namespace lockstep::gpu

// clang-format off
#define MPS_KERNELS(apply) \
  apply(AveragePool, AveragePoolArgs) \
  apply(AveragePoolGrad, AveragePoolGradArgs) \
  apply(DeepProduct, DeepProductArgs) \
  apply(MoveBytes, MoveBytesArgs)
// clang-format on
