#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/runtime/executable.h"
#include "engine/runtime/state_memory.h"

namespace lockstep {

// Executables that run one at a time on a device, and their memory. Ports of one name are one
// buffer, which is how state passes between them. They also share one arena.
class Workspace {
 public:
  // `reproducible` is as for Lower.
  explicit Workspace(Device& device, bool reproducible = false)
      : device_(device), reproducible_(reproducible) {}

  // These three come before Allocate. A port is as large as its largest use.
  Executable& Add(const Graph& graph);
  void Reserve(const std::string& port, int64_t bytes);
  // Of the ports that start with port::kSlotPrefix. An executable that has any gets a binding for
  // each.
  void ReserveSlots(int slots) { slots_ = std::max(slots_, slots); }

  // What Allocate takes.
  struct Needs {
    std::map<std::string_view, int64_t> ports;  // Those outside the slots.
    int64_t slot_bytes = 0;                     // Of all slots.
    int64_t arena_bytes = 0;

    int64_t bytes() const;
  };
  Needs needs() const;

  // Throws kBadInput, with the figures, if the device has too little memory free. `kept` is the
  // state of an earlier workspace with the very same, which this one then shares.
  void Allocate(const StateMemory* kept = nullptr);
  const StateMemory& state() const { return state_; }

  // These throw if the range is not within a port.
  Buffer Find(std::string_view port, int64_t offset, int64_t bytes, int slot = 0) const;
  void Write(std::string_view port, std::span<const std::byte> from, int64_t offset = 0);
  void Read(std::string_view port, std::span<std::byte> to, int64_t offset = 0);

  template <typename T>
  void Set(std::string_view port, const T& value) {
    Write(port, std::as_bytes(std::span(&value, 1)));
  }
  template <typename T>
  T Get(std::string_view port) {
    T value{};
    Read(port, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

 private:
  struct PortMemory {
    int64_t bytes = 0;
    std::optional<Buffer> buffer;  // In slot 0.
    int64_t slot_stride = 0;
  };
  struct SlotLayout {
    std::map<std::string_view, int64_t> offsets;  // By port.
    int64_t bytes = 0;
  };

  SlotLayout LayOutSlot() const;
  void CheckRoom(const Needs& needs, int64_t kept_bytes) const;

  Device& device_;
  bool reproducible_;
  std::deque<Executable> executables_;
  std::map<std::string, PortMemory, std::less<>> ports_;
  int slots_ = 1;
  StateMemory state_;
  std::unique_ptr<Allocation> memory_;  // For all the rest.
};

}  // namespace lockstep
