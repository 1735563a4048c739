#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/graph/section.h"
#include "kernels/base/rounding.h"
#include "kernels/buffer.h"
#include "kernels/kernel_spec.h"

// A graph once its values have strides and memory: views are gone, and what is left runs in order.
namespace lockstep {

// A stretch of memory. A named one is a port of the graph, which outlives the run. The others
// share the arena.
struct Block {
  int64_t bytes = 0;
  std::string name;
  bool is_spent =
      false;  // A port that nothing reads after this run, and that it may so write over.
  std::vector<std::byte> literal;  // If it has any, the block is no port, and always holds them.

  bool in_arena() const { return name.empty(); }
};

struct Address {
  int block = 0;
  int64_t offset = 0;  // In bytes.

  bool operator==(const Address&) const = default;
};

struct Collective {
  enum class Kind : uint8_t { kAllReduce, kAllGather, kReduceScatter, kAllToAll };

  Kind kind = Kind::kAllReduce;
  std::string group;
  // Of each rank's part, unless it is an all-reduce. An all-to-all sends each rank its part of the
  // input, and its output is what each has sent to this one.
  std::vector<int64_t> counts;
};

struct Step {
  enum class Kind : uint8_t {
    kKernel,
    // A collective's operands are flat, whole blocks: one block, unless it is an all-to-all.
    // Between these it is in flight.
    kStart,
    kWait,
  };

  Kind kind = Kind::kKernel;
  KernelSpec spec;
  std::vector<Address> inputs;
  std::vector<Address> outputs;
  std::string scope;
  Section section;
  Collective collective;

  template <typename Op>
  bool Runs() const {
    return kind == Kind::kKernel && std::holds_alternative<Op>(spec.op);
  }
};

// What one rank of that many sends for a collective, by any algorithm that wastes nothing.
inline int64_t SentBytes(const Step& start, int rank, int ranks) {
  const TensorDesc& flat = start.spec.inputs[0];
  if (start.collective.kind == Collective::Kind::kAllReduce)
    return 2 * flat.span_bytes() * (ranks - 1) / ranks;
  const int64_t own = start.collective.counts[rank] * SizeOf(flat.dtype);
  return start.collective.kind == Collective::Kind::kAllGather ? own * (ranks - 1)
                                                               : flat.span_bytes() - own;
}

struct StepList {
  std::vector<Block> blocks;
  std::vector<Step> steps;
};

constexpr int64_t AlignBuffer(int64_t bytes) { return RoundUp(bytes, kBufferAlignment); }

}  // namespace lockstep
