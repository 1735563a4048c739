#include "kernels/cuda/runtime/status.h"

#include <cstdio>

#include "kernels/base/error.h"

namespace lockstep::cuda {

void Check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  // The runtime would report it again to the next library that asks for its last error.
  static_cast<void>(cudaGetLastError());
  throw Failure("CUDA cannot ", action, ": ", cudaGetErrorString(status), " (",
                cudaGetErrorName(status), ")");
}

void WarnOfFailedRelease(int status) {
  std::fprintf(stderr, "an NVIDIA library could not release an object: status %d\n", status);
}

}  // namespace lockstep::cuda
