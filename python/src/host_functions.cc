#include "python/src/host_functions.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

#include "engine/ops/composed.h"
#include "engine/tensor/eager.h"
#include "engine/tensor/tape.h"
#include "kernels/host_device.h"
#include "nanobind/nanobind.h"

namespace lockstep::python::host {
namespace {

// `function` takes a float or a double.
template <typename Function>
Tensor Map(const Tensor& x, Tensor (*composed)(const Tensor&), const OpDef& recorded,
           Function function) {
  const TensorImpl& data = x.impl();
  if (!data.storage || !data.storage->device.is_host() || x.dtype() < DType::kF32)
    return composed(x);
  // Copying is also what refuses an operand that the tape has lost.
  Tensor y = eager::Relaid(x, RowMajorStrides(x.shape()));
  const auto run = [&]<typename T>(T* elements) {
    constexpr int64_t kBriefElements = 1 << 10;
    std::optional<nanobind::gil_scoped_release> released;
    if (y.elements() > kBriefElements) released.emplace();
    std::transform(elements, elements + y.elements(), elements, function);
  };
  if (x.dtype() == DType::kF32) {
    run(HostAddress<float>(y.impl().buffer()));
  } else {
    run(HostAddress<double>(y.impl().buffer()));
  }
  if (x.requires_grad()) RecordOnTape(recorded, {}, {x}, {y});
  return y;
}

const OpDef kSin = {.name = "sin", .gradient = [](const GradientArgs& g) -> Tensors {
                      return {g.output_grad * host::Cos(g.inputs[0])};
                    }};
const OpDef kCos = {.name = "cos", .gradient = [](const GradientArgs& g) -> Tensors {
                      return {-g.output_grad * host::Sin(g.inputs[0])};
                    }};
const OpDef kErf = {
    .name = "erf", .gradient = [](const GradientArgs& g) -> Tensors {
      return {g.output_grad * (2 * std::numbers::inv_sqrtpi) * Exp(-Square(g.inputs[0]))};
    }};
const OpDef kExpm1 = {.name = "expm1", .gradient = [](const GradientArgs& g) -> Tensors {
                        return {g.output_grad * Exp(g.inputs[0])};
                      }};
const OpDef kStaircase = {.name = "rounding", .gradient = [](const GradientArgs& g) -> Tensors {
                            return {Full(g.output_grad.type(), 0)};
                          }};

}  // namespace

Tensor Sin(const Tensor& x) {
  return Map(x, lockstep::Sin, kSin, [](auto v) { return std::sin(v); });
}

Tensor Cos(const Tensor& x) {
  return Map(x, lockstep::Cos, kCos, [](auto v) { return std::cos(v); });
}

Tensor Erf(const Tensor& x) {
  return Map(x, lockstep::Erf, kErf, [](auto v) { return std::erf(v); });
}

Tensor Expm1(const Tensor& x) {
  return Map(x, lockstep::Expm1, kExpm1, [](auto v) { return std::expm1(v); });
}

Tensor Floor(const Tensor& x) {
  return Map(x, lockstep::Floor, kStaircase, [](auto v) { return std::floor(v); });
}

Tensor Ceil(const Tensor& x) {
  return Map(x, lockstep::Ceil, kStaircase, [](auto v) { return std::ceil(v); });
}

Tensor Round(const Tensor& x) {
  return Map(x, lockstep::Round, kStaircase, [](auto v) { return std::nearbyint(v); });
}

Tensor Trunc(const Tensor& x) {
  return Map(x, lockstep::Trunc, kStaircase, [](auto v) { return std::trunc(v); });
}

Tensor Sign(const Tensor& x) {
  return Map(x, lockstep::Sign, kStaircase,
             []<typename T>(T v) { return static_cast<T>((v > 0) - (v < 0)); });
}

}  // namespace lockstep::python::host
