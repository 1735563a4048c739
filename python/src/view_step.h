#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/tensor/tensor.h"

namespace lockstep::python {

// One way to see a tensor's memory. Its numbers have been checked against that tensor.
struct ViewStep {
  enum class Kind : uint8_t { kReshape, kPermute, kExpand, kSlice, kSelect, kDetach };

  Kind kind = Kind::kReshape;
  std::vector<int64_t> numbers;  // A shape, or the order of axes.
  // Of a slice. A selection takes only `start`, and drops the axis.
  int64_t axis = 0;
  int64_t start = 0;
  int64_t count = 1;
  int64_t stride = 1;

  // Nothing for a reshape that needs a copy.
  std::optional<View> Locate(const TensorDesc& whole) const;
  // The view, by ops that the tape and a trace record.
  Tensor Take(const Tensor& whole) const;
  // A new tensor like `whole`, in which the view's elements are those of `part`.
  Tensor Replace(const Tensor& whole, const Tensor& part) const;
};

}  // namespace lockstep::python
