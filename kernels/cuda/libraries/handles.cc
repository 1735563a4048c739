#include "kernels/cuda/libraries/handles.h"

#include <array>

#include "kernels/base/error.h"

namespace lockstep::cuda {

void Check(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Failure("cuBLASLt cannot ", action, ": ", cublasLtGetStatusString(status));
}

void Check(cudnnStatus_t status, std::string_view action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> cause{};
  cudnnGetLastErrorString(cause.data(), cause.size());
  throw Failure("cuDNN cannot ", action, ": ", cudnnGetErrorString(status), " ", cause.data());
}

cublasLtHandle_t Handles::blas() {
  UseGpu(stream_.gpu());
  if (!blas_) {
    cublasLtHandle_t handle = nullptr;
    Check(cublasLtCreate(&handle), "start");
    blas_.reset(handle);
  }
  return blas_.get();
}

cudnnHandle_t Handles::dnn(const GpuStream& stream) {
  cudaStream_t queue = stream.Use();
  if (!dnn_) {
    cudnnHandle_t handle = nullptr;
    Check(cudnnCreate(&handle), "start");
    dnn_.reset(handle);
  }
  Check(cudnnSetStream(dnn_.get(), queue), "use a stream");
  return dnn_.get();
}

}  // namespace lockstep::cuda
