#pragma once

#include "kernels/cuda/libraries/handles.h"
#include "kernels/kernel_spec.h"

namespace lockstep::cuda {

// By cuDNN's older interface, as its graphs have no gradient of pooling. x and y are gapless, and
// alike in type and in the order of their axes.
class AveragePool {
 public:
  AveragePool(const kernel::Pool& pool, const TensorDesc& x, const TensorDesc& y);

  void Forward(cudnnHandle_t handle, const void* x, void* y) const;
  void Backward(cudnnHandle_t handle, const void* dy, void* dx) const;

 private:
  using Descriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
  static Descriptor Describe(const TensorDesc& images);

  Owned<cudnnPoolingDescriptor_t, cudnnDestroyPoolingDescriptor> pooling_;
  Descriptor x_, y_;
};

}  // namespace lockstep::cuda
