#include "kernels/mps/runtime/transfers.h"

#include <algorithm>
#include <utility>

#include "kernels/base/rounding.h"
#include "kernels/mps/source/arguments.h"

namespace lockstep::mps {
namespace {

class BlockAllocation final : public Allocation {
 public:
  explicit BlockAllocation(std::shared_ptr<Block> block) : block_(std::move(block)) {}
  Buffer buffer() const override { return block_->buffer(); }

 private:
  std::shared_ptr<Block> block_;
};

}  // namespace

class Transfers::SharedMirror final : public HostMirror {
 public:
  SharedMirror(Transfers& owner, int64_t bytes)
      : owner_(owner), block_(owner.Take(bytes)), bytes_(block_->memory->contents(), bytes) {}

  std::span<std::byte> bytes() override { return bytes_; }

  // It commits, so that waiting for it will not wait for later work.
  void Fetch(Buffer from, std::span<std::byte> to) override {
    owner_.Move(from, PlaceOf(to), std::ssize(to));
    if (!to.empty()) owner_.queue_.Commit();
  }
  void Deliver(std::span<const std::byte> from, Buffer to) override {
    owner_.Move(PlaceOf(from), to, std::ssize(from));
  }
  void Await() override { owner_.queue_.Await(*block_); }

 private:
  Buffer PlaceOf(std::span<const std::byte> part) const {
    return block_->buffer() + (part.data() - bytes_.data());
  }

  Transfers& owner_;
  std::shared_ptr<Block> block_;
  std::span<std::byte> bytes_;
};

DeviceMemory Transfers::memory() const {
  return {pool_->limit_bytes(), pool_->limit_bytes() - pool_->held_bytes(), pool_->peak_bytes()};
}

std::shared_ptr<Block> Transfers::Take(int64_t bytes) {
  // Queued work may be all that holds some blocks.
  if (!pool_->HasRoomFor(bytes)) queue_.Synchronize();
  return pool_->Take(gpu_, bytes);
}

std::unique_ptr<Allocation> Transfers::Allocate(int64_t bytes) {
  return std::make_unique<BlockAllocation>(Take(bytes));
}

void Transfers::Write(Buffer to, std::span<const std::byte> from) {
  if (from.empty()) return;
  if (queue_.IsIdle(Block::Of(to))) {
    std::copy(from.begin(), from.end(), ContentsOf(to));
    return;
  }
  for (int64_t done = 0; done < std::ssize(from);) {
    const int64_t bytes = std::min(Pool::kMostKeptBlockBytes, std::ssize(from) - done);
    const std::shared_ptr<Block> stage = Take(bytes);
    std::copy_n(from.begin() + done, bytes, stage->memory->contents());
    Move(stage->buffer(), to + done, bytes);
    done += bytes;
    staged_bytes_ += bytes;
    if (staged_bytes_ < Pool::kMostKeptBlockBytes) continue;
    staged_bytes_ = 0;
    queue_.Commit();
  }
}

void Transfers::Read(Buffer from, std::span<std::byte> to) {
  queue_.Synchronize();
  if (!to.empty()) std::copy_n(ContentsOf(from), to.size(), to.begin());
}

std::unique_ptr<HostMirror> Transfers::Mirror(int64_t bytes) {
  return std::make_unique<SharedMirror>(*this, bytes);
}

void Transfers::Move(Buffer from, Buffer to, int64_t bytes) {
  if (bytes == 0) return;
  constexpr int64_t kBlockBytes = int64_t{gpu::kMovedBytes} * gpu::kBlockThreads;
  const gpu::Grid grid = {.blocks = DivideUp(bytes, kBlockBytes)};
  const gpu::MoveBytesArgs args = {bytes, functions_.AddressOf(from), functions_.AddressOf(to)};
  functions_.CheckLimits(grid, sizeof(args));
  functions_.Launch(functions_.Own("MoveBytes"), grid, std::as_bytes(std::span(&args, 1)), queue_,
                    {{&from, 1}, {&to, 1}});
}

}  // namespace lockstep::mps
