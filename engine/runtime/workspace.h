#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "engine/runtime/executable.h"

namespace lockstep {

// Executables that run one at a time on a device, and their memory. Ports of one name are one
// buffer, which is how state passes between them. They also share one arena.
class Workspace {
 public:
  explicit Workspace(Device& device) : device_(device) {}

  // These two come before Allocate. A port is as large as its largest use.
  Executable& Add(const Graph& graph);
  void Reserve(const std::string& port, int64_t bytes);

  // Throws kBadInput, with the figures, if the device has too little memory free.
  void Allocate();

  // These throw if the range is not within a port.
  Buffer Find(std::string_view port, int64_t offset, int64_t bytes) const;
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
    std::unique_ptr<Allocation> allocation;
  };

  void CheckRoom(int64_t arena_bytes) const;

  Device& device_;
  std::deque<Executable> executables_;
  std::map<std::string, PortMemory, std::less<>> ports_;
  std::unique_ptr<Allocation> arena_;
};

}  // namespace lockstep
