#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/ops/ops.h"
#include "engine/tensor/tensor_impl.h"
#include "nanobind/nanobind.h"
#include "python/src/view_step.h"

namespace lockstep::python {

namespace nb = nanobind;

// Python's Tensor. It adds to the engine's what in-place writes need: a view remembers how it was
// made from its root, so that a write to either reaches the other's gradient and traced value.
// Copies are handles to one variable. The GIL guards all of it.
class Variable {
 public:
  explicit Variable(Tensor value);

  // After every write so far.
  Tensor value() const;
  // As an op should take it. In a trace, data becomes a literal, and no_grad stops the gradient.
  Tensor operand() const;
  const TensorType& type() const;
  // The CPU for a traced tensor.
  Device& device() const;
  bool is_traced() const;
  bool is_view() const;
  bool is_leaf() const;

  // For a traced tensor, what it would be. It decides whether a reshape copies.
  TensorDesc layout() const;

  // Shares the memory, unless it is a reshape that the strides rule out.
  Variable View(ViewStep step) const { return View(std::move(step), Tensor()); }
  // Views of consecutive parts, by one op, so that their gradients meet in one too.
  std::vector<Variable> Split(int64_t axis, const std::vector<int64_t>& sizes) const;
  // Overwrites the elements with a value of the same type.
  void Write(const Tensor& value) const;
  // The same for op(this, other), without a copy between. Does nothing, and returns false, unless
  // both have data of one type and stay off the tape.
  bool UpdateInPlace(const OpDef& op, const Operand& other) const;
  // Stands for other data from here on, and leaves its views behind.
  void Rebind(const Tensor& value) const;

  void SetRequiresGrad(bool required) const;
  // Has backward passes add to grad(), as they do for a leaf.
  void RetainGrad() const;
  const std::optional<Variable>& grad() const;
  void SetGrad(std::optional<Variable> grad) const;

 private:
  struct State;

  // `taken` is the step's result, if that exists already.
  Variable View(ViewStep step, const Tensor& taken) const;

  std::shared_ptr<State> state_;
};

// Null if the object is no Tensor, or was never initialized.
const Variable* AsVariable(nb::handle object);
// The value, for code that reads it. Throws, naming the user's line, if it is traced.
Tensor DataOf(const Variable& variable);
// A copy with row-major memory of its own, through which the gradient flows.
Tensor Clone(const Tensor& tensor);
// An op's result as a variable that shares nothing with `input`, even if the op did nothing.
Variable Apart(const Tensor& result, const Tensor& input);

// x[i, j, ...], for tensors of integers. Raises IndexError for one that is out of range.
Variable IndexWith(const Variable& x, const std::vector<Variable>& indices);

// Each file of bindings has one of these, which module.cc calls.
void BindTensor(nb::module_& module);
void BindViews(nb::module_& module);
void BindArithmetic(nb::module_& module);
void BindOps(nb::module_& module);
void BindMoves(nb::module_& module);
void BindLayers(nb::module_& module);
void BindAutograd(nb::module_& module);
void BindExchange(nb::module_& module);
void BindTracing(nb::module_& module);

}  // namespace lockstep::python
