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
// Only for floats with data.
Tensor ClampInOneStep(const Tensor& x, double low, double high);

}  // namespace lockstep::python
