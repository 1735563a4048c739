#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "engine/tensor/trace.h"
#include "python/src/variable.h"

// The inside of a Variable.
namespace lockstep::python {

inline bool HasData(const Tensor& tensor) { return tensor.impl().storage != nullptr; }

// The steps from a root to one of its views, last first.
struct Path {
  Path(std::shared_ptr<Path> before, ViewStep last)
      : before(std::move(before)), last(std::move(last)) {}
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;
  // A loop, so that a view of a view of a view... cannot overflow the stack.
  ~Path() {
    while (before.use_count() == 1) before = std::shared_ptr(std::move(before->before));
  }

  std::shared_ptr<Path> before;
  ViewStep last;
};

struct Variable::State {
  explicit State(Tensor value) : value(std::move(value)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  // A loop, since a gradient can be given a gradient, without end.
  ~State() {
    while (grad && grad->state_.use_count() == 1)
      grad = std::exchange(grad->state_->grad, std::nullopt);
  }

  // Brings a view up to date with what has been written to its root.
  void Refresh();
  void Leave() {
    root = nullptr;
    path = nullptr;
  }

  Tensor value;
  // For a root, counts the changes of `value`. For a view, its root's count when it was taken.
  int64_t generation = 0;
  int64_t rebound = 0;  // Views from before this generation are of other data.
  std::shared_ptr<State> root;
  std::shared_ptr<Path> path;
  Strides traced_strides;  // What a traced view's would be, which decides if a reshape copies.
  // Data that a trace made is its own to overwrite.
  const Trace* maker = Trace::Current();
  bool keeps_grad = false;
  std::optional<Variable> grad;
};

}  // namespace lockstep::python
