// How a backward pass reaches Tensor.grad.
#include <mutex>

#include "engine/ops/ops.h"
#include "engine/tensor/context.h"
#include "engine/tensor/tape.h"
#include "kernels/base/error.h"
#include "python/src/variable_state.h"

namespace lockstep::python {
namespace {

// Adding to a gradient lets go of the GIL, and another thread's backward pass must not slip in.
std::unique_lock<std::recursive_mutex> LockGradients() {
  static std::recursive_mutex mutex;
  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock) {
    const nb::gil_scoped_release released;
    lock.lock();
  }
  return lock;
}

}  // namespace

void Variable::SetRequiresGrad(bool required) const {
  const Tensor own = value();
  if (required == own.requires_grad()) return;
  if (!is_leaf()) throw BadInput("only a leaf can stop requiring a gradient. Use detach()");
  const Tensor leaf = Detached(own);
  if (required) leaf.RequireGrad();
  state_->Leave();
  state_->value = leaf;
  ++state_->generation;
  state_->keeps_grad = false;
  if (required) RetainGrad();
}

void Variable::RetainGrad() const {
  const Tensor own = value();
  if (!own.requires_grad())
    throw BadInput("this tensor requires no gradient, so it has none to retain");
  if (std::exchange(state_->keeps_grad, true)) return;
  const TapeEdge& origin = own.impl().origin;
  TapeEntry* const entry = origin.entry.get();
  entry->observer = [others = std::move(entry->observer), entry, mine = origin.output,
                     weak = std::weak_ptr(state_)](int output, const Tensor& gradient) {
    if (others) others(output, gradient);
    const std::shared_ptr<State> state = weak.lock();
    if (output != mine || !state || !state->keeps_grad || state->value.type() != gradient.type())
      return;
    // After a write in place, the gradient of the newer value is the one to keep.
    if (!entry->is_leaf() && state->value.impl().origin.entry.get() != entry) return;
    const DeviceScope on_device(Variable(gradient).device());
    const auto lock = LockGradients();
    const std::optional<Variable> so_far = state->grad;
    if (!so_far) {
      state->grad = Variable(Clone(gradient));
    } else if (const Tensor old = so_far->value();
               NoGrad::Active() && !old.requires_grad() && HasData(old)) {
      so_far->Write(old + gradient);
    } else {
      state->grad = Variable(old + gradient);
    }
  };
}

const std::optional<Variable>& Variable::grad() const { return state_->grad; }

void Variable::SetGrad(std::optional<Variable> grad) const {
  if (grad && (grad->type() != type() || &grad->device() != &device())) {
    throw BadInput(ToString(grad->type()), " on ", grad->device().name(),
                   " cannot be the gradient of ", ToString(type()), " on ", device().name());
  }
  // Sharing only the memory keeps gradients from forming chains and cycles.
  state_->grad = grad ? std::optional(Variable(grad->value())) : std::nullopt;
}

}  // namespace lockstep::python
