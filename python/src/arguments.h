#pragma once

#include <cstdint>
#include <vector>

#include "engine/ops/ops.h"
#include "engine/tensor/context.h"
#include "python/src/variable.h"

// Reads Python's arguments. What does not fit raises TypeError, IndexError or lockstep.Error.
namespace lockstep::python {

inline constexpr int64_t kMostAxes = 32;

// From anything that has __index__.
int64_t IntegerOf(nb::handle object);
// From one integer, a sequence of them, or a tuple that holds only such a sequence.
std::vector<int64_t> IntegersOf(nb::handle object);
// Also checks that a tensor can have it.
Shape ShapeOf(nb::handle object);
void CheckRank(size_t rank);
// Counted from the front.
int64_t AxisAmong(int64_t axis, size_t rank);

// A tensor, or a Python number, with its say in the type of a result.
struct Term {
  enum class Weight : uint8_t { kNumber, kScalarTensor, kTensor };

  Tensor tensor;
  double number = 0;
  DType dtype = DType::kBool;
  Weight weight = Weight::kNumber;

  Operand As(DType type) const {
    return tensor.defined() ? Operand(Cast(tensor, type)) : Operand(number);
  }
};

Term TermOf(const Variable& variable);
// Arrays and lists become tensors on the device. Nothing for any other object.
std::optional<Term> TermOf(nb::handle object, Device& device);
// Raises TypeError instead.
Term RequireTerm(nb::handle object, Device& device);

// Bool, integer or float, in the order in which they hold each other.
int CategoryOf(DType dtype);
// PyTorch's rule: a lighter term decides only if it is of a higher category.
DType PromotedType(const Term& a, const Term& b);

// Runs `op` on the variable's device. The engine computes some bf16 results in f32.
template <typename Op>
Variable Compute(const Variable& x, const Op& op) {
  const DeviceScope on_device(x.device());
  const Tensor input = x.operand();
  const Tensor result = op(input);
  const bool widened = input.dtype() == DType::kBf16 && result.dtype() == DType::kF32;
  return Apart(widened ? Cast(result, DType::kBf16) : result, input);
}

}  // namespace lockstep::python
