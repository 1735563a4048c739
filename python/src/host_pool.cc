#include "python/src/host_pool.h"

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

namespace lockstep::python {
namespace {

// Aligning by hand is several times cheaper than asking the C library to.
template <size_t kBytes>
class SmallAllocation final : public Allocation {
 public:
  SmallAllocation() {}  // NOLINT(modernize-use-equals-default): that would zero the bytes.

  Buffer buffer() const override {
    return {bytes_.data() + -reinterpret_cast<uintptr_t>(bytes_.data()) % kBufferAlignment};
  }

 private:
  mutable std::array<std::byte, kBytes + kBufferAlignment> bytes_;
};

constexpr int64_t kLeastPooledBytes = 128 << 10;
constexpr int64_t kMostIdleBytes = 256 << 20;

struct Block {
  int64_t bytes = 0;
  std::unique_ptr<Allocation> memory;
};

struct Pool {
  std::deque<Block> idle;  // The last to be freed, and so the likeliest to be in a cache, is first.
  int64_t idle_bytes = 0;
};

// Never destroyed, since tensors may outlive it otherwise.
Pool& ThePool() {
  static auto* const pool = new Pool();
  return *pool;
}

class PooledAllocation final : public Allocation {
 public:
  explicit PooledAllocation(Block block) : block_(std::move(block)) {}
  ~PooledAllocation() override {
    Pool& pool = ThePool();
    pool.idle_bytes += block_.bytes;
    pool.idle.push_front(std::move(block_));
    for (; pool.idle_bytes > kMostIdleBytes; pool.idle.pop_back())
      pool.idle_bytes -= pool.idle.back().bytes;
  }

  Buffer buffer() const override { return block_.memory->buffer(); }

 private:
  Block block_;
};

}  // namespace

std::unique_ptr<Allocation> AllocatePooled(Device& host, int64_t bytes) {
  if (bytes <= 64) return std::make_unique<SmallAllocation<64>>();
  if (bytes <= 256) return std::make_unique<SmallAllocation<256>>();
  if (bytes <= 896) return std::make_unique<SmallAllocation<896>>();
  if (bytes < kLeastPooledBytes || bytes > kMostIdleBytes) return host.Allocate(bytes);
  Pool& pool = ThePool();
  const auto found = std::ranges::find(pool.idle, bytes, &Block::bytes);
  if (found == pool.idle.end())
    return std::make_unique<PooledAllocation>(Block{bytes, host.Allocate(bytes)});
  auto allocation = std::make_unique<PooledAllocation>(std::move(*found));
  pool.idle.erase(found);
  pool.idle_bytes -= bytes;
  return allocation;
}

}  // namespace lockstep::python
