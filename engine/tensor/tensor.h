#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/graph/op_def.h"

namespace lockstep {

struct TensorImpl;

// A handle to either strided data on a device, or a value in the graph being traced. The same code
// runs on both: with data, ops run at once; under a Trace they become nodes.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(TensorImpl impl);
  // Row-major values, converted to the type, on the current device.
  Tensor(const TensorType& type, const std::vector<double>& values);

  bool defined() const { return impl_ != nullptr; }
  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return std::ssize(shape()); }
  int64_t elements() const { return NumElements(shape()); }
  // A negative axis counts from the end. Both throw if there is no such axis.
  int64_t Axis(int64_t axis) const;
  int64_t size(int64_t axis) const { return shape()[Axis(axis)]; }

  // Row-major. Both throw for a traced tensor, which has no data.
  std::vector<double> ToVector() const;
  double item() const;

  // Writes in place, so that every view of the data sees it. A traced tensor, and each copy of
  // its handle, stands for the new value from here on. No gradient flows through the write.
  void Assign(const Tensor& value) const;

  // Makes this a leaf of the tape: ops on it are recorded, and it can be given a gradient.
  const Tensor& RequireGrad() const;
  bool requires_grad() const;

  // For the engine's own use.
  TensorImpl& impl() const;

 private:
  std::shared_ptr<TensorImpl> impl_;
};

// Runs or traces an op, and records it on the tape if an input requires a gradient.
Tensors Apply(const OpDef& op, const Tensors& inputs, const Attributes& attributes = {});

// What an op's gradient is written with.
struct GradientArgs {
  const Tensors& inputs;
  const Tensors& outputs;
  const Attributes& attributes;
  const Tensors& output_grads;
  const Tensor& output_grad;  // The first.
  // By input. A rule may skip the work for a gradient that is not wanted.
  const std::vector<bool>& wanted;
};

}  // namespace lockstep
