#pragma once

#include <compare>

namespace lockstep {

// A stretch of a step: the forward or the backward pass of one block of the model. Pipeline stages,
// recomputation and the life of gathered weights all go by it.
struct Section {
  int block = 0;
  bool backward = false;

  auto operator<=>(const Section&) const = default;
};

}  // namespace lockstep
