#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/base/loops.h"

namespace lockstep::gpu {

// A loop nest as threads walk it: each takes a pack of neighbouring iterations of the innermost
// loop. It writes the source that finds and moves those. Loop d's index is called i<d>.
class Walk {
 public:
  using LoopFilter = std::function<bool(const Loop&)>;

  Walk(std::vector<TensorDesc> operands, const Axes& order, int64_t alignment);

  int64_t width() const { return width_; }
  const Loop& innermost() const { return loops_.back(); }
  // How many packs those loops hold together.
  int64_t CountPacks(const LoopFilter& filter) const;

  // The start of a source, up to the kernel's opening brace and the definition of Index.
  std::string Opening() const;
  std::string Closing() const;
  // Defines the indices of those loops for the pack called `number`.
  std::string Indices(const std::string& number, const LoopFilter& filter) const;
  // Defines x<operand>.
  std::string Load(size_t operand) const;
  // An operand that does not vary along the innermost loop stores a single lane.
  std::string Store(size_t operand, const std::string& pack,
                    const std::string& extra_offset = "") const;
  int64_t StoredLanes(size_t operand) const;

 private:
  int64_t PacksOf(size_t loop) const;
  bool IsPacked(size_t operand) const;
  std::string Access(const char* function, size_t operand, int64_t lanes) const;

  std::vector<TensorDesc> operands_;
  std::vector<Loop> loops_;
  int64_t alignment_;
  int64_t width_;
};

}  // namespace lockstep::gpu
