#pragma once

#include "engine/runtime/steps.h"

namespace lockstep {

namespace proto {
class Machine;
}

// What kernels have to do, in the units that a proto::Machine has rates for.
struct Effort {
  double matmul = 0;  // In FLOPs, as the next two are.
  double convolution = 0;
  double attention = 0;
  double elementwise = 0;  // In additions.
  double bytes = 0;
  double launches = 0;

  Effort& operator+=(const Effort& other);
};

Effort EffortOf(const KernelSpec& spec);

// Sizes of a step's memory: one that stays in a CPU's caches, and one that is far past them.
inline constexpr double kCachedBytes = 2 << 20;
inline constexpr double kUncachedBytes = 96 << 20;

// A machine's rates, for one precision and a step that goes through that much memory.
class Pace {
 public:
  Pace(const proto::Machine& machine, bool bf16, double step_bytes);

  // Arithmetic and traffic add up, and the rates are measured so.
  double Seconds(const Effort& effort) const;

 private:
  Effort seconds_each_;
};

}  // namespace lockstep
