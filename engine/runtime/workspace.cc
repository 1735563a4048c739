#include "engine/runtime/workspace.h"

#include <algorithm>

#include "kernels/base/error.h"

namespace lockstep {

Executable& Workspace::Add(const Graph& graph) {
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const auto& [name, value] : *ports) Reserve(name, graph.type(value).bytes());
  }
  return executables_.emplace_back(graph, device_);
}

void Workspace::Reserve(const std::string& port, int64_t bytes) {
  ports_[port].bytes = std::max(ports_[port].bytes, bytes);
}

void Workspace::Allocate() {
  for (auto& [name, port] : ports_) port.allocation = device_.Allocate(port.bytes);
  int64_t arena_bytes = 0;
  for (const Executable& executable : executables_) {
    arena_bytes = std::max(arena_bytes, executable.arena_bytes());
  }
  arena_ = device_.Allocate(arena_bytes);
  for (Executable& executable : executables_) {
    executable.Bind(arena_->buffer(), [this](const std::string& port) { return Find(port, 0, 0); });
  }
}

void Workspace::Write(std::string_view port, std::span<const std::byte> from, int64_t offset) {
  device_.Write(Find(port, offset, std::ssize(from)), from);
}

void Workspace::Read(std::string_view port, std::span<std::byte> to, int64_t offset) {
  device_.Read(Find(port, offset, std::ssize(to)), to);
}

Buffer Workspace::Find(std::string_view port, int64_t offset, int64_t bytes) const {
  const auto entry = ports_.find(port);
  if (entry == ports_.end() || !entry->second.allocation)
    throw Failure("there is no tensor ", port);
  if (offset < 0 || bytes > entry->second.bytes - offset) {
    throw Failure(bytes, " bytes from ", offset, " are not within ", port);
  }
  return entry->second.allocation->buffer() + offset;
}

}  // namespace lockstep
