#include "python/src/variable.h"

#include <algorithm>
#include <cstring>

#include "engine/ops/indexing.h"
#include "engine/ops/ops.h"
#include "engine/tensor/context.h"
#include "engine/tensor/eager.h"
#include "engine/tensor/tape.h"
#include "engine/tensor/trace.h"
#include "kernels/host_device.h"
#include "python/src/devices.h"
#include "python/src/errors.h"
#include "python/src/variable_state.h"

namespace lockstep::python {
namespace {

std::vector<const ViewStep*> StepsOf(const Path* path) {
  std::vector<const ViewStep*> steps;
  for (; path != nullptr; path = path->before.get()) steps.push_back(&path->last);
  std::ranges::reverse(steps);
  return steps;
}

// The root, and then each view on the way.
Tensors Follow(const Path* path, const Tensor& root) {
  Tensors views = {root};
  for (const ViewStep* step : StepsOf(path)) views.push_back(step->Take(views.back()));
  return views;
}

Tensor Replaced(const Path* path, const Tensor& root, Tensor part) {
  if (path == nullptr) return part;
  for (Tensors wholes = Follow(path->before.get(), root); path != nullptr; wholes.pop_back()) {
    part = path->last.Replace(wholes.back(), part);
    path = path->before.get();
  }
  return part;
}

// The tensor, as the calling thread's ops can take it.
Tensor Usable(const Tensor& tensor) {
  if (!HasData(tensor)) {
    if (Trace::Current() != nullptr) return tensor;
    RaiseTraceError("this tensor was made while a model was traced, and has no data");
  }
  if (Trace::Current() == nullptr) return tensor;
  if (tensor.requires_grad() && !NoGrad::Active()) {
    RaiseTraceError(
        "this tensor requires a gradient, but is no parameter of the traced model. "
        "Make it an nn.Parameter of a module, or detach it");
  }
  return Literal(tensor.type(), tensor.ToVector());
}

// Two storages can be one memory, after an exchange with NumPy.
bool MayOverlap(const TensorImpl& a, const TensorImpl& b) {
  if (!a.storage->device.is_host()) return a.storage == b.storage;
  const std::byte* first = HostAddress(a.buffer());
  const std::byte* second = HostAddress(b.buffer());
  const auto span = [](const TensorImpl& data) {
    int64_t last = 0;
    for (size_t axis = 0; axis < data.strides.size(); ++axis)
      last += (data.type.shape[axis] - 1) * data.strides[axis];
    return (last + 1) * SizeOf(data.type.dtype);
  };
  return first < second + span(b) && second < first + span(a);
}

bool IsRowMajor(const TensorImpl& data) {
  int64_t stride = 1;
  for (size_t axis = data.strides.size(); axis-- > 0; stride *= data.type.shape[axis]) {
    if (data.type.shape[axis] != 1 && data.strides[axis] != stride) return false;
  }
  return true;
}

void Overwrite(const Tensor& target, const Tensor& value) {
  constexpr int64_t kBriefBytes = 1 << 14;
  const TensorImpl& to = target.impl();
  const TensorImpl& from = value.impl();
  Device& device = to.storage->device;
  if (&from.storage->device != &device) {
    throw BadInput("a tensor on ", from.storage->device.name(), " is written into one on ",
                   device.name());
  }
  if (to.type.bytes() == 0) return;
  if (device.is_host() && to.type.bytes() < kBriefBytes && IsRowMajor(to) && IsRowMajor(from)) {
    std::memmove(HostAddress(to.buffer()), HostAddress(from.buffer()), to.type.bytes());
    ++to.storage->version;
    return;
  }
  const NoGrad no_grad;
  target.Assign(MayOverlap(to, from) ? Clone(value) : value);
}

}  // namespace

void Variable::State::Refresh() {
  if (root == nullptr || generation == root->generation) return;
  if (generation < root->rebound) return Leave();
  const NoGrad recorded(false);
  const DeviceScope on_device(HasData(value) ? value.impl().storage->device : Cpu());
  const int64_t seen = root->generation;
  value = Follow(std::shared_ptr(path).get(), Usable(root->value)).back();
  generation = seen;
}

Variable::Variable(Tensor value) : state_(std::make_shared<State>(std::move(value))) {}

Tensor Variable::value() const {
  state_->Refresh();
  return state_->value;
}

Tensor Variable::operand() const {
  Tensor own = value();
  if (HasData(own)) return Trace::Current() == nullptr ? own : Usable(own);
  return NoGrad::Active() && IsFloat(own.dtype()) ? StopGradient(Usable(own)) : Usable(own);
}

const TensorType& Variable::type() const { return state_->value.type(); }

Device& Variable::device() const {
  const std::shared_ptr<Storage>& storage = state_->value.impl().storage;
  return storage ? storage->device : Cpu();
}

bool Variable::is_traced() const { return !HasData(value()); }

bool Variable::is_view() const { return state_->root != nullptr; }

bool Variable::is_leaf() const {
  const Tensor own = value();
  return !own.requires_grad() || own.impl().origin.entry->is_leaf();
}

TensorDesc Variable::layout() const {
  TensorDesc layout = value().impl().desc();
  if (is_traced())
    layout.strides = is_view() ? state_->traced_strides : RowMajorStrides(layout.shape);
  // A view from before the trace, of a root that it has since written.
  layout.strides.resize(layout.shape.size());
  return layout;
}

std::vector<Variable> Variable::Split(int64_t axis, const std::vector<int64_t>& sizes) const {
  const Tensor whole = value();
  const DeviceScope on_device(device());
  const bool recorded = !NoGrad::Active() && (whole.requires_grad() || is_traced());
  const Tensors parts =
      recorded ? lockstep::Split(Usable(whole), axis, sizes) : Tensors(sizes.size());
  std::vector<Variable> views;
  for (int64_t start = 0; const int64_t size : sizes) {
    views.push_back(View({ViewStep::Kind::kSlice, {}, axis, start, size}, parts[views.size()]));
    start += size;
  }
  return views;
}

Variable Variable::View(ViewStep step, const Tensor& taken) const {
  using Kind = ViewStep::Kind;
  const Tensor whole = value();
  const TensorImpl& data = whole.impl();
  if (!data.storage && NoGrad::Active() && step.kind != Kind::kDetach && IsFloat(whole.dtype())) {
    const NoGrad recorded(false);
    return View({Kind::kDetach}).View(std::move(step));
  }
  std::optional<lockstep::View> place = step.Locate(data.storage ? data.desc() : layout());
  const DeviceScope on_device(device());
  if (!place) return Variable(step.Take(Usable(whole)));

  const bool tracing = Trace::Current() != nullptr;
  const bool on_tape = whole.requires_grad() && !NoGrad::Active() && step.kind != Kind::kDetach;
  // With data, the strides say it all. But a trace must see a repetition, which may depend on the
  // batch, and the tape needs the op's gradient for one.
  const bool by_op = !data.storage || taken.defined() ||
                     (step.kind == Kind::kExpand ? tracing || on_tape : tracing && on_tape);
  Variable view(by_op ? (taken.defined() ? taken : step.Take(Usable(whole)))
                      : Tensor(TensorImpl{{whole.dtype(), std::move(place->desc.shape)},
                                          data.storage,
                                          std::move(place->desc.strides),
                                          data.offset + place->offset}));
  State& state = *view.state_;
  if (!by_op && !on_tape && (whole.requires_grad() || step.kind == Kind::kDetach)) {
    state.maker = nullptr;
    return view;  // It shares the memory, but never the tape.
  }
  state.root = is_view() ? state_->root : state_;
  state.generation = state.root->generation;
  state.path = std::make_shared<Path>(state_->path, std::move(step));
  if (tracing) state.traced_strides = by_op ? place->desc.strides : state.value.impl().strides;
  // An op that has nothing to do returns its input, but the view needs a gradient of its own.
  if (on_tape && &state.value.impl() == &data) state.value = Detached(whole);
  if (on_tape && !state.value.requires_grad()) {
    RecordOnTape(
        [path = state.path, type = whole.type()](const GradientArgs& g) -> Tensors {
          return {path->last.Replace(eager::Repeated(type, 0), g.output_grad)};
        },
        {whole}, {state.value});
  }
  return view;
}

bool Variable::UpdateInPlace(const OpDef& op, const Operand& other) const {
  const Tensor own = value();
  if (!HasData(own) || Trace::Current() != nullptr) return false;
  const Tensor second =
      other.tensor.defined() ? other.tensor : eager::Repeated(own.type(), other.number);
  const bool on_tape = (own.requires_grad() || second.requires_grad()) && !NoGrad::Active();
  return !on_tape && second.type() == own.type() && &second.impl().storage->device == &device() &&
         !MayOverlap(own.impl(), second.impl()) && eager::RunInPlace(op, {own, second});
}

void Variable::Write(const Tensor& written) const {
  const Tensor own = value();
  if (written.type() != own.type()) {
    throw BadInput("cannot write ", ToString(written.type()), " into ", ToString(own.type()));
  }
  const std::shared_ptr<State> root = is_view() ? state_->root : state_;
  const std::shared_ptr<Path> path = state_->path;
  const Tensor before = root->value;
  const bool traced = Trace::Current() != nullptr || !HasData(before) || !HasData(written);
  const bool on_tape = (before.requires_grad() || written.requires_grad()) && !NoGrad::Active();
  if (on_tape && before.requires_grad() && before.impl().origin.entry->is_leaf()) {
    throw BadInput(
        "a leaf that requires a gradient, or a view of one, can be written in place only "
        "under lockstep.no_grad()");
  }
  if (traced) {
    if (HasData(before) && (root->maker == nullptr || root->maker != Trace::Current())) {
      RaiseTraceError(
          "this writes to a tensor from outside the traced model, which a job cannot keep. "
          "Register it as a buffer, or clone it first");
    }
    const NoGrad recorded(false);
    root->value = Replaced(path.get(), Usable(before), Usable(written));
    ++root->generation;
    return;
  }
  if (on_tape) {
    TensorDesc layout = before.impl().desc();
    for (const ViewStep* step : StepsOf(path.get())) {
      if (step->kind == ViewStep::Kind::kExpand && NumElements(step->numbers) > layout.elements()) {
        throw BadInput("cannot write into a broadcast view, whose elements share memory");
      }
      layout = step->Locate(layout).value().desc;
    }
  }
  Overwrite(own, written);
  if (!on_tape) return;
  const Tensor after = Detached(before);
  RecordOnTape(
      [path](const GradientArgs& g) -> Tensors {
        const Tensor part = Follow(path.get(), g.output_grad).back();
        return {g.wanted[0] ? Replaced(path.get(), g.output_grad, Full(part.type(), 0)) : Tensor(),
                part};
      },
      {before, written}, {after});
  root->value = after;
  ++root->generation;
  if (std::exchange(root->keeps_grad, false)) {
    Variable whole = *this;
    whole.state_ = root;
    whole.RetainGrad();
  }
}

void Variable::Rebind(const Tensor& other) const {
  const Tensor before = value();
  const bool is_alike = other.type() == type() && HasData(before) && HasData(other) &&
                        &other.impl().storage->device == &device();
  if (other.type() != type()) state_->grad.reset();
  state_->Leave();
  state_->value = Detached(other);
  state_->rebound = ++state_->generation;
  if (is_alike) {
    state_->value.impl().origin = before.impl().origin;
    return;
  }
  state_->keeps_grad = false;
  SetRequiresGrad(before.requires_grad() && IsFloat(other.dtype()));
}

Tensor DataOf(const Variable& variable) {
  Tensor value = variable.value();
  if (HasData(value)) return value;
  RaiseTraceError(
      "this needs the value of a tensor, which is not known while the model is traced. "
      "To choose by a value, use lockstep.where instead of a branch or a boolean index");
}

Tensor Clone(const Tensor& tensor) {
  if (!HasData(tensor)) return tensor;
  Tensor copy = eager::Relaid(tensor, RowMajorStrides(tensor.shape()));
  if (tensor.requires_grad()) {
    RecordOnTape([](const GradientArgs& g) { return g.output_grads; }, {tensor}, {copy});
  }
  return copy;
}

Variable Apart(const Tensor& result, const Tensor& input) {
  return Variable(result.impl().storage == input.impl().storage ? Clone(result) : result);
}

}  // namespace lockstep::python
