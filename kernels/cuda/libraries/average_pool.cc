#include "kernels/cuda/libraries/average_pool.h"

#include "kernels/base/error.h"

namespace lockstep::cuda {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

}  // namespace

AveragePool::Descriptor AveragePool::Describe(const TensorDesc& images) {
  if (images.elements() > INT32_MAX) {
    throw BadInput("cuDNN cannot pool images of ", ToString(images.shape),
                   ", which is past 2^31 elements. Set a smaller train.micro_batch");
  }
  cudnnTensorDescriptor_t handle = nullptr;
  Check(cudnnCreateTensorDescriptor(&handle), "describe images");
  Descriptor descriptor(handle);
  const auto size = [&](int axis) { return static_cast<int>(images.shape[axis]); };
  const auto stride = [&](int axis) { return static_cast<int>(images.strides[axis]); };
  Check(cudnnSetTensor4dDescriptorEx(
            handle, images.dtype == DType::kBf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT, size(0),
            size(1), size(2), size(3), stride(0), stride(1), stride(2), stride(3)),
        "describe images");
  return descriptor;
}

AveragePool::AveragePool(const kernel::Pool& pool, const TensorDesc& x, const TensorDesc& y)
    : x_(Describe(x)), y_(Describe(y)) {
  cudnnPoolingDescriptor_t handle = nullptr;
  Check(cudnnCreatePoolingDescriptor(&handle), "describe pooling");
  pooling_.reset(handle);
  const auto [height, width] = pool.size;
  const auto& [stride, padding] = pool.window;
  Check(cudnnSetPooling2dDescriptor(
            handle, CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING, CUDNN_PROPAGATE_NAN,
            static_cast<int>(height), static_cast<int>(width), static_cast<int>(padding[0]),
            static_cast<int>(padding[1]), static_cast<int>(stride[0]), static_cast<int>(stride[1])),
        "describe pooling");
}

void AveragePool::Forward(cudnnHandle_t handle, const void* x, void* y) const {
  Check(cudnnPoolingForward(handle, pooling_.get(), &kOne, x_.get(), x, &kZero, y_.get(), y),
        "pool");
}

// An average's gradient depends on neither x nor y, so their gradients stand in for them.
void AveragePool::Backward(cudnnHandle_t handle, const void* dy, void* dx) const {
  Check(cudnnPoolingBackward(handle, pooling_.get(), &kOne, y_.get(), dy, y_.get(), dy, x_.get(),
                             dx, &kZero, x_.get(), dx),
        "take the gradient of pooling");
}

}  // namespace lockstep::cuda
