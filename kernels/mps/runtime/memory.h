#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "kernels/buffer.h"
#include "kernels/mps/metal/api.h"

namespace lockstep::mps {

// What a Buffer's handle points to. Queued work shares it with its owner, who need not wait.
struct Block : std::enable_shared_from_this<Block> {
  static Block& Of(Buffer buffer) { return *static_cast<Block*>(buffer.handle); }
  Buffer buffer() { return {this, 0}; }

  std::unique_ptr<api::Memory> memory;
  int64_t last_batch = 0;  // The number of the Queue's last batch that uses it.
};

inline std::byte* ContentsOf(Buffer buffer) {
  return Block::Of(buffer).memory->contents() + buffer.offset;
}

// Counts memory, and keeps small blocks that are freed, since a new one costs a call to the system.
// Its blocks may outlive the GPU, and be freed by any thread.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  static constexpr int64_t kMostKeptBlockBytes = int64_t{16} << 20;

  explicit Pool(const api::GpuFacts& facts)
      : limit_(facts.working_set_bytes), largest_(facts.largest_buffer_bytes) {}

  bool HasRoomFor(int64_t bytes) const { return bytes <= limit_ - held_bytes(); }
  // Throws kBadInput, with the figures, if there is no room.
  std::shared_ptr<Block> Take(api::Gpu& gpu, int64_t bytes);

  int64_t limit_bytes() const { return limit_; }
  int64_t held_bytes() const;
  int64_t peak_bytes() const;

 private:
  std::unique_ptr<api::Memory> Find(api::Gpu& gpu, int64_t capacity);
  void Return(std::unique_ptr<api::Memory> memory, int64_t bytes);

  const int64_t limit_;
  const int64_t largest_;
  mutable std::mutex mutex_;
  int64_t held_ = 0;
  int64_t peak_ = 0;
  int64_t kept_bytes_ = 0;
  std::multimap<int64_t, std::unique_ptr<api::Memory>> kept_;  // By capacity.
};

}  // namespace lockstep::mps
