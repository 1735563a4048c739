#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/buffer.h"
#include "kernels/kernel_spec.h"

// A graph once its values have strides and memory: views are gone, and what is left runs in order.
namespace lockstep {

// A stretch of memory. A named one is a port of the graph, which outlives the run. The others
// share the arena.
struct Block {
  int64_t bytes = 0;
  std::string name;

  bool in_arena() const { return name.empty(); }
};

struct Address {
  int block = 0;
  int64_t offset = 0;  // In bytes.

  bool operator==(const Address&) const = default;
};

struct Step {
  enum class Kind : uint8_t {
    kKernel,
    // These two read and write one block, as one flat operand. Between them it is in flight.
    kStartAllReduce,
    kWaitAllReduce,
  };

  Kind kind = Kind::kKernel;
  KernelSpec spec;
  std::vector<Address> inputs;
  std::vector<Address> outputs;
  std::string scope;

  template <typename Op>
  bool Runs() const {
    return kind == Kind::kKernel && std::holds_alternative<Op>(spec.op);
  }
};

struct StepList {
  std::vector<Block> blocks;
  std::vector<Step> steps;
};

constexpr int64_t AlignBuffer(int64_t bytes) {
  return (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
}

}  // namespace lockstep
