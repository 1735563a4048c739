#pragma once

#include <cstdint>

#include "engine/ops/ops.h"

// Functions that are written with other ops, so that devices need no kernel for them.
namespace lockstep {

// These leave an integer as it is, and have a gradient of 0. Round takes a half to the even side.
Tensor Trunc(const Tensor& x);
Tensor Floor(const Tensor& x);
Tensor Ceil(const Tensor& x);
Tensor Round(const Tensor& x);
Tensor Sign(const Tensor& x);

// The quotient's floor, or its whole part; and what each leaves. Integers stay integers.
Tensor FloorDivide(const Tensor& a, const Tensor& b);
Tensor TruncDivide(const Tensor& a, const Tensor& b);
Tensor Remainder(const Tensor& a, const Tensor& b);
Tensor Fmod(const Tensor& a, const Tensor& b);
// Of integers, as an i64. A negative power of any base but 1 and -1 is 0.
Tensor IntegerPow(const Tensor& base, const Tensor& exponent);

Tensor Erf(const Tensor& x);
Tensor Expm1(const Tensor& x);
Tensor Softplus(const Tensor& x);

Tensor IsNan(const Tensor& x);
Tensor LogicalNot(const Tensor& x);
Tensor LogicalAnd(const Tensor& a, const Tensor& b);
Tensor LogicalOr(const Tensor& a, const Tensor& b);

Tensor Min(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::kNo);
Tensor Prod(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::kNo);
Tensor LogSumExp(const Tensor& x, const Axes& axes, KeepAxes keep);
Tensor ArgMin(const Tensor& x, int64_t axis);
Tensor Softmax(const Tensor& x, int64_t axis);
Tensor LogSoftmax(const Tensor& x, int64_t axis);

// To mean 0 and variance 1 over those axes.
Tensor Standardize(const Tensor& x, const Axes& axes, double epsilon);
// From `first` up to, but without, `end`.
Axes AxesBetween(int64_t first, int64_t end);

// In f32, unless it is in f64.
Tensor AsReal(const Tensor& x);

}  // namespace lockstep
