#pragma once

#include "kernels/cuda/source/fold.cuh"

// What generated kernels are written in.
namespace lockstep::cuda {

template <int kOperands>
struct GeneratedArgs {
  Int64 count;  // Of threads that have work. It is no constant, so that more shapes share a kernel.
  void* operands[kOperands];
};

// The value after a cast to T.
template <typename T, typename Real>
__device__ auto As(Real x) {
  return Widen(Narrow<T>(x));
}

// An instruction of an expression is the function of its name, on floats or doubles.
namespace op {

inline constexpr double kSqrtHalf = 0.7071067811865476;
inline constexpr double kSqrtTwoOverPi = 0.7978845608028654;
inline constexpr double kGeluCubic = 0.044715;

template <typename T>
__device__ T Cast(T x) {
  return x;
}

template <typename T>
__device__ T Neg(T x) {
  return -x;
}

template <typename T>
__device__ T Abs(T x) {
  return fabs(x);
}

template <typename T>
__device__ T Exp(T x) {
  return exp(x);
}

template <typename T>
__device__ T Log(T x) {
  return log(x);
}

template <typename T>
__device__ T Log1p(T x) {
  return log1p(x);
}

template <typename T>
__device__ T Sqrt(T x) {
  return sqrt(x);
}

template <typename T>
__device__ T Tanh(T x) {
  return tanh(x);
}

template <typename T>
__device__ T Sigmoid(T x) {
  return 1 / (1 + exp(-x));
}

template <typename T>
__device__ T Relu(T x) {
  return x < 0 ? 0 : x;
}

template <typename T>
__device__ T NormalCdf(T x) {
  return T(0.5) * erfc(-x * T(kSqrtHalf));
}

template <typename T>
__device__ T Gelu(T x) {
  return x * NormalCdf(x);
}

template <typename T>
__device__ T GeluSlope(T x) {
  return NormalCdf(x) + x * T(0.5 * kSqrtTwoOverPi) * exp(T(-0.5) * x * x);
}

// (1 + tanh u) / 2, in a form that does not cancel.
template <typename T>
__device__ T GeluGate(T x) {
  return Sigmoid(T(2 * kSqrtTwoOverPi) * (x + T(kGeluCubic) * x * x * x));
}

template <typename T>
__device__ T GeluTanh(T x) {
  return x * GeluGate(x);
}

template <typename T>
__device__ T GeluTanhSlope(T x) {
  const T gate = GeluGate(x);
  // Multiplied in this order, it is zero and not NaN where x · x overflows.
  const T bell = gate * (1 - gate) * x * T(2 * kSqrtTwoOverPi);
  return gate + bell + bell * x * x * T(3 * kGeluCubic);
}

template <typename T>
__device__ T IsFinite(T x) {
  return isfinite(x) ? 1 : 0;
}

template <typename T>
__device__ T Add(T a, T b) {
  return a + b;
}

template <typename T>
__device__ T Sub(T a, T b) {
  return a - b;
}

template <typename T>
__device__ T Mul(T a, T b) {
  return a * b;
}

template <typename T>
__device__ T Div(T a, T b) {
  return a / b;
}

template <typename T>
__device__ T Pow(T a, T b) {
  return pow(a, b);
}

template <typename T>
__device__ T Maximum(T a, T b) {
  return Maximizing()(a, b);
}

template <typename T>
__device__ T Minimum(T a, T b) {
  return a < b || isnan(a) ? a : b;
}

template <typename T>
__device__ T Equal(T a, T b) {
  return a == b ? 1 : 0;
}

template <typename T>
__device__ T NotEqual(T a, T b) {
  return a != b ? 1 : 0;
}

template <typename T>
__device__ T Less(T a, T b) {
  return a < b ? 1 : 0;
}

template <typename T>
__device__ T LessEqual(T a, T b) {
  return a <= b ? 1 : 0;
}

template <typename T>
__device__ T Where(T condition, T then, T otherwise) {
  return condition != 0 ? then : otherwise;
}

}  // namespace op
}  // namespace lockstep::cuda
