#pragma once

#include <cstdint>
#include <vector>

#include "engine/tensor/tensor.h"

// The operations on tensors. Shapes broadcast and negative axes count from the end, as in NumPy.
// Operands that do not fit throw kBadInput.
namespace lockstep {

// A tensor or a number. A number takes the type of the tensor beside it, if that can hold it.
struct Operand {
  Operand(const Tensor& tensor) : tensor(tensor) {}
  Operand(double number) : number(number) {}

  Tensor tensor;
  double number = 0;
};

Tensor Full(const TensorType& type, double value);
// 0, 1, ... size - 1.
Tensor Iota(DType dtype, int64_t size);
Tensor Cast(const Tensor& x, DType dtype);

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator-(const Tensor& x);
Tensor Pow(const Operand& base, const Operand& exponent);
Tensor Maximum(const Operand& a, const Operand& b);
Tensor Minimum(const Operand& a, const Operand& b);
Tensor Abs(const Tensor& x);
Tensor Square(const Tensor& x);
Tensor Sqrt(const Tensor& x);
Tensor Exp(const Tensor& x);
Tensor Log(const Tensor& x);
Tensor Log1p(const Tensor& x);
// For |x| up to 2^24, within 1.2e-7 in f32 and 1e-14 in f64. Past that they lose their accuracy,
// but stay within [-1, 1].
Tensor Sin(const Tensor& x);
Tensor Cos(const Tensor& x);

Tensor Relu(const Tensor& x);
Tensor Tanh(const Tensor& x);
Tensor Sigmoid(const Tensor& x);
Tensor Silu(const Tensor& x);
Tensor Gelu(const Tensor& x);
Tensor GeluTanh(const Tensor& x);  // GPT-2's approximation.

Tensor Equal(const Operand& a, const Operand& b);
Tensor NotEqual(const Operand& a, const Operand& b);
Tensor Less(const Operand& a, const Operand& b);
Tensor LessEqual(const Operand& a, const Operand& b);
Tensor IsFinite(const Tensor& x);
Tensor Where(const Tensor& condition, const Operand& then, const Operand& otherwise);

// These return views: they share the input's memory. Reshape copies where the strides force it.
Tensor Reshape(const Tensor& x, const Shape& shape);
// Merges the axes before `axis` into rows, and the rest into columns.
Tensor ToMatrix(const Tensor& x, int64_t axis = -1);
Tensor Permute(const Tensor& x, const Axes& axes);
Tensor Transpose(const Tensor& x, int64_t a = -2, int64_t b = -1);
Tensor BroadcastTo(const Tensor& x, const Shape& shape);
Tensors Split(const Tensor& x, int64_t axis, const std::vector<int64_t>& sizes);
Tensor Slice(const Tensor& x, int64_t axis, int64_t begin, int64_t end);
Tensor StopGradient(const Tensor& x);

Tensor Concat(const Tensors& parts, int64_t axis);

enum class KeepAxes : bool { kNo, kYes };
Tensor Sum(const Tensor& x);
Tensor Sum(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::kNo);
Tensor Mean(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::kNo);
Tensor Max(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::kNo);
Tensor ArgMax(const Tensor& x, int64_t axis);

// The rows of a matrix, for indices of any shape. An index out of range gives zeros.
Tensor Gather(const Tensor& table, const Tensor& indices);
Tensor Matmul(const Tensor& a, const Tensor& b);
// x · weight + bias over the last axis, for weight [in, out]. The bias may be undefined.
Tensor Affine(const Tensor& x, const Tensor& weight, const Tensor& bias);

// x is [N,C,H,W] and weight [O,C/groups,KH,KW]. The bias may be undefined.
Tensor Conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const kernel::Conv& conv);
Tensor Pool2d(const Tensor& x, const kernel::Pool& pool);

// Over the last axis.
Tensor LayerNorm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon);
Tensor RmsNorm(const Tensor& x, const Tensor& weight, double epsilon);

struct Normalized {
  Tensor y;
  Tensor mean;
  Tensor variance;  // Biased.
};
// By channel of [N,C] or [N,C,H,W], with the batch's own statistics, which carry no gradient.
Normalized BatchNorm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon);
// The same, with given statistics.
Tensor BatchNormWith(const Tensor& x, const Tensor& mean, const Tensor& variance,
                     const Tensor& weight, const Tensor& bias, double epsilon);

// decay · state + sample, in the state's type: the one way for a model to update its own state.
// Over several micro-batches it gives what running them one after another would.
Tensor Fold(const Tensor& state, double decay, const Tensor& sample);

// Over the last axis.
Tensor Softmax(const Tensor& x);

struct AttentionOptions {
  bool causal = false;
  double dropout = 0;
  Tensor segments;  // Optional, i32 [batch, length]: a position sees only its own segment.
};
// Scaled dot-product attention over [batch, heads, length, size].
Tensor Attention(const Tensor& q, const Tensor& k, const Tensor& v,
                 const AttentionOptions& options);

// The loss of each target, for logits with one more axis, of classes. It is 0 for a target that is
// no class.
Tensor CrossEntropy(const Tensor& logits, const Tensor& targets);

}  // namespace lockstep
