#include "python/src/host_functions.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <span>
#include <vector>

#include "engine/ops/composed.h"
#include "engine/ops/indexing.h"
#include "engine/tensor/eager.h"
#include "engine/tensor/tape.h"
#include "kernels/host_device.h"
#include "nanobind/nanobind.h"

namespace lockstep::python::host {
namespace {

bool HasHostFloats(const Tensor& x) {
  const TensorImpl& data = x.impl();
  return data.storage && data.storage->device.is_host() && x.dtype() >= DType::kF32;
}

// A row-major copy, after `change` has had its floats or doubles.
template <typename Change>
Tensor ChangedCopy(const Tensor& x, Change change) {
  // Copying is also what refuses an operand that the tape has lost.
  Tensor y = eager::Relaid(x, RowMajorStrides(x.shape()));
  const auto run = [&]<typename T>(T* elements) {
    constexpr int64_t kBriefElements = 1 << 10;
    std::optional<nanobind::gil_scoped_release> released;
    if (y.elements() > kBriefElements) released.emplace();
    change(std::span(elements, y.elements()));
  };
  if (x.dtype() == DType::kF32) {
    run(HostAddress<float>(y.impl().buffer()));
  } else {
    run(HostAddress<double>(y.impl().buffer()));
  }
  return y;
}

// `function` takes a float or a double.
template <typename Function>
Tensor Map(const Tensor& x, Tensor (*composed)(const Tensor&), const OpDef& recorded,
           Function function) {
  if (!HasHostFloats(x)) return composed(x);
  Tensor y = ChangedCopy(
      x, [&](auto elements) { std::ranges::transform(elements, elements.begin(), function); });
  if (x.requires_grad()) RecordOnTape(recorded, {}, {x}, {y});
  return y;
}

const OpDef kCumSum = {.name = "cumsum", .gradient = [](const GradientArgs& g) -> Tensors {
                         const int64_t axis = g.attributes.Int("axis");
                         return {Flip(host::CumSum(Flip(g.output_grad, axis), axis), axis)};
                       }};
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

Tensor CumSum(const Tensor& x, int64_t axis) {
  if (!HasHostFloats(x) || x.elements() == 0) return lockstep::CumSum(x, axis);
  const int64_t width = RowMajorStrides(x.shape())[axis];
  Tensor y = ChangedCopy(x, [&]<typename T>(std::span<T> elements) {
    std::vector<double> sums(width);  // A float would drift over a long axis.
    for (auto element = elements.begin(); element != elements.end();) {
      std::ranges::fill(sums, 0);
      for (int64_t left = x.size(axis); left > 0; --left) {
        for (double& sum : sums) {
          sum += *element;
          *element++ = static_cast<T>(sum);
        }
      }
    }
  });
  if (x.requires_grad()) RecordOnTape(kCumSum, {{"axis", axis}}, {x}, {y});
  return y;
}

}  // namespace lockstep::python::host
