#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/testing/tensors.h"

namespace lockstep {

struct OpExample {
  Tensors inputs;
  std::function<Tensor(const Tensors&)> function;
};

// One row of the table that every op is checked by.
struct OpCase {
  std::string name;
  // Draws shapes, strides and values. Float inputs have the given type.
  std::function<OpExample(Draws&, DType)> draw;
};

std::vector<OpCase> OpCases();

}  // namespace lockstep
