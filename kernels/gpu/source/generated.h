#pragma once

#include "kernels/gpu/source/fold.h"

// What generated kernels are written in.
namespace lockstep::gpu {

template <int kOperands>
struct Operands {
  Int64 count;  // Of threads that have work. It is no constant, so that more shapes share a kernel.
  GPU_DEVICE Byte* at[kOperands];
};

// The value after a cast to T.
template <typename T, typename Lane>
GPU_INLINE auto As(Lane x) {
  return Widen(Narrow<T>(x));
}

// An instruction of an expression is the function of its name, on floats or on Wide.
namespace op {

// Functions, so that each type gets all the digits that it can hold.
template <typename T>
GPU_INLINE T SqrtTwoOverPi() {
  return T(0.7978845608028654);
}

template <typename T>
GPU_INLINE T GeluCubic() {
  return T(0.044715);
}

template <typename T>
GPU_INLINE T Cast(T x) {
  return x;
}

template <typename T>
GPU_INLINE T Neg(T x) {
  return -x;
}

template <typename T>
GPU_INLINE T Abs(T x) {
  return fabs(x);
}

template <typename T>
GPU_INLINE T Exp(T x) {
  return exp(x);
}

template <typename T>
GPU_INLINE T Log(T x) {
  return log(x);
}

template <typename T>
GPU_INLINE T Log1p(T x) {
  return log1p(x);
}

template <typename T>
GPU_INLINE T Sqrt(T x) {
  return sqrt(x);
}

template <typename T>
GPU_INLINE T Tanh(T x) {
  return tanh(x);
}

template <typename T>
GPU_INLINE T Sigmoid(T x) {
  return 1 / (1 + exp(-x));
}

template <typename T>
GPU_INLINE T Relu(T x) {
  return x < 0 ? 0 : x;
}

template <typename T>
GPU_INLINE T Gelu(T x) {
  return x * NormalCdf(x);
}

template <typename T>
GPU_INLINE T GeluSlope(T x) {
  return NormalCdf(x) + x * (SqrtTwoOverPi<T>() / 2) * exp(T(-0.5) * x * x);
}

// (1 + tanh u) / 2, in a form that does not cancel.
template <typename T>
GPU_INLINE T GeluGate(T x) {
  return Sigmoid(2 * SqrtTwoOverPi<T>() * (x + GeluCubic<T>() * x * x * x));
}

template <typename T>
GPU_INLINE T GeluTanh(T x) {
  return x * GeluGate(x);
}

template <typename T>
GPU_INLINE T GeluTanhSlope(T x) {
  const T gate = GeluGate(x);
  // Multiplied in this order, it is zero and not NaN where x · x overflows.
  const T bell = gate * (1 - gate) * x * (2 * SqrtTwoOverPi<T>());
  return gate + bell + bell * x * x * (3 * GeluCubic<T>());
}

template <typename T>
GPU_INLINE T IsFinite(T x) {
  return isfinite(x) ? 1 : 0;
}

template <typename T>
GPU_INLINE T Add(T a, T b) {
  return a + b;
}

template <typename T>
GPU_INLINE T Sub(T a, T b) {
  return a - b;
}

template <typename T>
GPU_INLINE T Mul(T a, T b) {
  return a * b;
}

template <typename T>
GPU_INLINE T Div(T a, T b) {
  return a / b;
}

template <typename T>
GPU_INLINE T Pow(T a, T b) {
  return pow(a, b);
}

template <typename T>
GPU_INLINE T Maximum(T a, T b) {
  return Maximizing()(a, b);
}

template <typename T>
GPU_INLINE T Minimum(T a, T b) {
  return Minimizing()(a, b);
}

template <typename T>
GPU_INLINE T Equal(T a, T b) {
  return a == b ? 1 : 0;
}

template <typename T>
GPU_INLINE T NotEqual(T a, T b) {
  return a != b ? 1 : 0;
}

template <typename T>
GPU_INLINE T Less(T a, T b) {
  return a < b ? 1 : 0;
}

template <typename T>
GPU_INLINE T LessEqual(T a, T b) {
  return a <= b ? 1 : 0;
}

template <typename T>
GPU_INLINE T Where(bool condition, T then, T otherwise) {
  return condition ? then : otherwise;
}

}  // namespace op
}  // namespace lockstep::gpu
