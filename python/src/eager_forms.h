#pragma once

#include <cstdint>

#include "engine/ops/ops.h"

// A job fuses a function's ops, but an eager call pays for each. With data, these take fewer
// kernels than the engine's forms do, and one entry of the tape.
namespace lockstep::python {

Tensor SumInOneStep(const Tensor& x, const Axes& axes, KeepAxes keep);
enum class Extreme : bool { kMin, kMax };
Tensor ExtremeInOneStep(const Tensor& x, const Axes& axes, KeepAxes keep, Extreme which);
// For floats.
Tensor LogSoftmaxInOneStep(const Tensor& x, int64_t axis);
// For floats, with `count` along the axes: the sum of squares about their mean, over `divisor`.
Tensor VarianceInOneStep(const Tensor& x, const Axes& axes, KeepAxes keep, double count,
                         double divisor);
// Only for floats with data.
Tensor ClampInOneStep(const Tensor& x, double low, double high);

// x[rows] = value, where that is a few floats on the host that nothing records. Otherwise, or if a
// row is out of range, it does nothing and returns false.
bool FillRows(const Tensor& x, const Tensor& rows, double value);

}  // namespace lockstep::python
