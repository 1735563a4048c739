#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace lockstep {

// A rank's shared memory: a ring of slots for each neighbour to write to. All zeros is its start.
class Inbox {
 public:
  static constexpr uint64_t kSlots = 4;
  // Processors fetch cache lines in pairs, so words that different ranks write lie this far apart.
  static constexpr size_t kApart = 128;

  // A piece of a message.
  struct alignas(kApart / 2) Slot {
    std::atomic<uint64_t> number;  // Of the piece, from 1. It is written last.
    uint64_t bytes_left;           // Of the message, from this piece on.

    std::byte* data() { return reinterpret_cast<std::byte*>(this + 1); }
  };

  class Ring {
   public:
    Ring() = default;
    Ring(std::byte* start, size_t slot_bytes) : start_(start), pitch_(sizeof(Slot) + slot_bytes) {}

    // How many pieces the owner is done with.
    std::atomic<uint64_t>& taken() const {
      return *reinterpret_cast<std::atomic<uint64_t>*>(start_);
    }
    Slot& SlotFor(uint64_t number) const {
      return *reinterpret_cast<Slot*>(start_ + kApart + number % kSlots * pitch_);
    }

   private:
    std::byte* start_ = nullptr;
    size_t pitch_ = 0;
  };

  // It is made before the neighbours are known. Past four, they share that much.
  static size_t BytesFor(int ranks) { return kApart + std::clamp(ranks - 1, 1, 4) * kRingBytes; }

  Inbox() = default;
  Inbox(std::shared_ptr<std::byte> memory, int ranks, size_t neighbours)
      : memory_(std::move(memory)),
        ring_bytes_(
            std::min(kRingBytes, (BytesFor(ranks) - kApart) / neighbours / kApart * kApart)) {}

  size_t slot_bytes() const {
    return ((ring_bytes_ - kApart) / kSlots - sizeof(Slot)) / sizeof(Slot) * sizeof(Slot);
  }
  // Whoever clears it must ring the owner.
  std::atomic<bool>& asleep() const { return *reinterpret_cast<std::atomic<bool>*>(memory_.get()); }
  Ring RingOf(size_t neighbour) const {
    return {memory_.get() + kApart + neighbour * ring_bytes_, slot_bytes()};
  }

 private:
  // A slot, and the data that it is summed with, stay in the second cache.
  static constexpr size_t kRingBytes = kApart + kSlots * (sizeof(Slot) + (128 << 10));

  std::shared_ptr<std::byte> memory_;
  size_t ring_bytes_ = 0;
};

}  // namespace lockstep
