#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "kernels/buffer.h"

namespace lockstep {

// A rank's state, apart from all that works on it, so that it can outlive its plan.
struct StateMemory {
  std::shared_ptr<Allocation> allocation;
  std::map<std::string, int64_t> offsets;  // By tensor.
  int64_t bytes = 0;
};

}  // namespace lockstep
