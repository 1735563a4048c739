#pragma once

#include "engine/tensor/tensor.h"

// Functions that the engine composes of dozens of ops, which a job fuses but an eager call cannot.
// For floats in the host's memory, these run the C library's in one pass instead.
namespace lockstep::python::host {

Tensor Sin(const Tensor& x);
Tensor Cos(const Tensor& x);
Tensor Erf(const Tensor& x);
Tensor Expm1(const Tensor& x);
Tensor Floor(const Tensor& x);
Tensor Ceil(const Tensor& x);
Tensor Round(const Tensor& x);
Tensor Trunc(const Tensor& x);
Tensor Sign(const Tensor& x);
Tensor CumSum(const Tensor& x, int64_t axis);

}  // namespace lockstep::python::host
