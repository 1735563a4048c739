#pragma once

#include <cublasLt.h>
#include <cudnn.h>

#include <string_view>

#include "kernels/cuda/runtime/stream.h"

namespace lockstep::cuda {

// Both throw kFailed unless the call succeeded. `action` completes "cannot ...".
void Check(cublasStatus_t status, std::string_view action);
void Check(cudnnStatus_t status, std::string_view action);

// One device's handles. Each is made when it is first needed, as that takes a while.
class Handles {
 public:
  explicit Handles(const GpuStream& stream) : stream_(stream) {}

  cublasLtHandle_t blas();
  // It works on that stream.
  cudnnHandle_t dnn(const GpuStream& stream);
  cudnnHandle_t dnn() { return dnn(stream_); }

 private:
  const GpuStream& stream_;
  Owned<cublasLtHandle_t, cublasLtDestroy> blas_;
  Owned<cudnnHandle_t, cudnnDestroy> dnn_;
};

}  // namespace lockstep::cuda
