#include "kernels/mps/runtime/memory.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/base/error.h"
#include "kernels/base/number_text.h"
#include "kernels/base/rounding.h"

namespace lockstep::mps {
namespace {

constexpr int64_t kMostKeptBytes = int64_t{256} << 20;

// A block that may be kept has one of eight sizes between two powers of two, so others fit it too.
int64_t CapacityFor(int64_t bytes) {
  if (bytes > Pool::kMostKeptBlockBytes) return bytes;
  const int64_t unit = std::max<int64_t>(static_cast<int64_t>(std::bit_floor<uint64_t>(bytes)) / 8,
                                         4 * kBufferAlignment);
  return RoundUp(std::max<int64_t>(bytes, 1), unit);
}

}  // namespace

std::shared_ptr<Block> Pool::Take(api::Gpu& gpu, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes <= limit_ - held_ && bytes > largest_) {
    throw BadInput("out of memory on mps:0: ", BytesText(bytes),
                   " is needed in one piece, but Metal's largest buffer here is ",
                   BytesText(largest_), ". Set a smaller train.micro_batch");
  }
  std::unique_ptr<api::Memory> memory;
  if (bytes <= limit_ - held_) memory = Find(gpu, CapacityFor(bytes));
  if (!memory) {
    throw BadInput("out of memory on mps:0: ", BytesText(bytes), " more is needed beside the ",
                   BytesText(held_), " in use, and the GPU may have at most ", BytesText(limit_),
                   ". Set a smaller train.micro_batch, or stop other programs");
  }
  held_ += bytes;
  peak_ = std::max(peak_, held_);
  const std::shared_ptr<Block> block(new Block(), [pool = shared_from_this(), bytes](Block* freed) {
    pool->Return(std::move(freed->memory), bytes);
    delete freed;
  });
  block->memory = std::move(memory);
  return block;
}

std::unique_ptr<api::Memory> Pool::Find(api::Gpu& gpu, int64_t capacity) {
  if (auto kept = kept_.extract(capacity)) {
    kept_bytes_ -= capacity;
    return std::move(kept.mapped());
  }
  if (capacity > limit_ - held_ - kept_bytes_) {
    kept_.clear();
    kept_bytes_ = 0;
  }
  return gpu.NewMemory(capacity);
}

void Pool::Return(std::unique_ptr<api::Memory> memory, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  held_ -= bytes;
  const int64_t capacity = CapacityFor(bytes);
  if (capacity > kMostKeptBlockBytes || kept_bytes_ + capacity > kMostKeptBytes) return;
  kept_bytes_ += capacity;
  kept_.emplace(capacity, std::move(memory));
}

int64_t Pool::held_bytes() const {
  const std::lock_guard lock(mutex_);
  return held_;
}

int64_t Pool::peak_bytes() const {
  const std::lock_guard lock(mutex_);
  return peak_;
}

}  // namespace lockstep::mps
