#include "engine/runtime/workspace.h"

#include <algorithm>

#include "kernels/base/error.h"
#include "kernels/base/number_text.h"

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
  int64_t arena_bytes = 0;
  for (const Executable& executable : executables_) {
    arena_bytes = std::max(arena_bytes, executable.arena_bytes());
  }
  CheckRoom(arena_bytes);
  for (auto& [name, port] : ports_) port.allocation = device_.Allocate(port.bytes);
  arena_ = device_.Allocate(arena_bytes);
  for (Executable& executable : executables_) {
    executable.Bind(arena_->buffer(), [this](const std::string& port) { return Find(port, 0, 0); });
  }
}

void Workspace::CheckRoom(int64_t arena_bytes) const {
  const std::optional<DeviceMemory> memory = device_.memory();
  int64_t state_bytes = 0;
  for (const auto& [name, port] : ports_) state_bytes += AlignBuffer(port.bytes);
  if (!memory || state_bytes + arena_bytes <= memory->free_bytes) return;
  const char* remedy = "Set a smaller train.micro_batch, or train.precision: bf16, or add workers";
  if (state_bytes + arena_bytes <= memory->total_bytes / 10 * 9) {
    remedy = "Stop the other processes that use it, or set a smaller train.micro_batch";
  } else if (state_bytes > memory->free_bytes) {
    remedy = "Use a smaller model, freeze part of it, or use sgd, which keeps less state";
  }
  throw BadInput("out of memory on ", device_.name(), ": the job needs ",
                 BytesText(state_bytes + arena_bytes), " (", BytesText(state_bytes),
                 " of weights and state, and ", BytesText(arena_bytes), " for a step), but only ",
                 BytesText(memory->free_bytes), " of ", BytesText(memory->total_bytes),
                 " is free. ", remedy);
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
