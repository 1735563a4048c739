#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include "kernels/device.h"

namespace lockstep::eager {

// A prepared kernel, and the operands that it was prepared for.
struct Plan {
  KernelSpec spec;
  std::unique_ptr<Kernel> kernel;
  // Whether the op's operands all have the types and layouts in `spec`.
  bool fits = true;
  std::vector<DType> results;  // The op's own types for its outputs.
};

// While it lives, eager ops on its device reuse their kernels instead of preparing each anew.
// The device must outlive it, and like the device it takes one thread at a time.
class KernelCache {
 public:
  static constexpr int64_t kScratchBytes = 1 << 20;

  explicit KernelCache(Device& device);
  KernelCache(const KernelCache&) = delete;
  KernelCache& operator=(const KernelCache&) = delete;
  ~KernelCache();

  // Null if the device has none.
  static KernelCache* Of(const Device& device);

  // Null if there is none.
  std::shared_ptr<const Plan> Find(const std::string& key) const;
  void Keep(std::string key, std::shared_ptr<const Plan> plan);
  void Clear() { plans_.clear(); }
  // For all the kernels that need no more than kScratchBytes.
  Buffer scratch() const { return scratch_->buffer(); }

 private:
  Device& device_;
  std::unique_ptr<Allocation> scratch_;
  std::unordered_map<std::string, std::shared_ptr<const Plan>> plans_;
};

}  // namespace lockstep::eager
