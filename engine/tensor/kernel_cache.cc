#include "engine/tensor/kernel_cache.h"

#include <array>
#include <atomic>

namespace lockstep::eager {
namespace {

// Every op looks here, so it takes no lock. A device that finds no slot goes without a cache.
struct CacheSlot {
  std::atomic<const Device*> device = nullptr;
  KernelCache* cache = nullptr;  // Touched only by the thread that has the device.
};
std::array<CacheSlot, 32> cache_slots;

}  // namespace

KernelCache::KernelCache(Device& device)
    : device_(device), scratch_(device.Allocate(kScratchBytes)) {
  for (CacheSlot& slot : cache_slots) {
    const Device* vacant = nullptr;
    if (!slot.device.compare_exchange_strong(vacant, &device)) continue;
    slot.cache = this;
    return;
  }
}

KernelCache::~KernelCache() {
  for (CacheSlot& slot : cache_slots) {
    if (slot.device == &device_ && slot.cache == this) slot.device = nullptr;
  }
}

KernelCache* KernelCache::Of(const Device& device) {
  for (const CacheSlot& slot : cache_slots) {
    if (slot.device == &device) return slot.cache;
  }
  return nullptr;
}

std::shared_ptr<const Plan> KernelCache::Find(const std::string& key) const {
  const auto found = plans_.find(key);
  return found == plans_.end() ? nullptr : found->second;
}

void KernelCache::Keep(std::string key, std::shared_ptr<const Plan> plan) {
  // Only a program whose shapes or constants keep changing gets this far.
  constexpr size_t kMostPlans = 4096;
  if (plans_.size() >= kMostPlans) Clear();
  plans_.insert_or_assign(std::move(key), std::move(plan));
}

}  // namespace lockstep::eager
