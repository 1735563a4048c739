#include "engine/runtime/workspace.h"

#include <algorithm>
#include <utility>

#include "engine/passes/ports.h"
#include "kernels/base/error.h"
#include "kernels/base/number_text.h"

namespace lockstep {

Executable& Workspace::Add(const Graph& graph) {
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const auto& [name, value] : *ports) Reserve(name, graph.type(value).bytes());
  }
  return executables_.emplace_back(graph, device_, reproducible_);
}

void Workspace::Reserve(const std::string& port, int64_t bytes) {
  ports_[port].bytes = std::max(ports_[port].bytes, bytes);
}

// Names sort by area and then by family.
Workspace::SlotLayout Workspace::LayOutSlot() const {
  const auto parent = [](std::string_view path) { return path.substr(0, path.rfind('/')); };
  SlotLayout layout;
  std::string_view family;
  int64_t area_start = 0;
  int64_t next = 0;
  for (const auto& [name, memory] : ports_) {
    if (!name.starts_with(port::kSlotPrefix)) continue;
    if (parent(parent(name)) != parent(family)) area_start = layout.bytes;
    if (parent(name) != std::exchange(family, parent(name))) next = area_start;
    layout.offsets[name] = std::exchange(next, next + AlignBuffer(memory.bytes));
    layout.bytes = std::max(layout.bytes, next);
  }
  return layout;
}

int64_t Workspace::Needs::bytes() const {
  int64_t total = slot_bytes + arena_bytes;
  for (const auto& [name, port_bytes] : ports) total += port_bytes;
  return total;
}

Workspace::Needs Workspace::needs() const {
  Needs needs = {.slot_bytes = slots_ * LayOutSlot().bytes};
  for (const auto& [name, memory] : ports_) {
    if (!name.starts_with(port::kSlotPrefix)) needs.ports[name] = AlignBuffer(memory.bytes);
  }
  for (const Executable& executable : executables_)
    needs.arena_bytes = std::max(needs.arena_bytes, executable.arena_bytes());
  return needs;
}

void Workspace::Allocate(const StateMemory* kept) {
  const Needs wanted = needs();
  for (const auto& [name, bytes] : wanted.ports) {
    if (port::IsState(name) && bytes > 0)
      state_.offsets[std::string(name)] = std::exchange(state_.bytes, state_.bytes + bytes);
  }
  if (kept != nullptr && (kept->offsets != state_.offsets || kept->bytes != state_.bytes))
    throw Failure("the state that was kept is not this plan's");
  CheckRoom(wanted, kept != nullptr ? kept->bytes : 0);
  // In few pieces, so that small tensors lie in huge pages too.
  state_.allocation = kept != nullptr ? kept->allocation : device_.Allocate(state_.bytes);
  memory_ = device_.Allocate(wanted.bytes() - state_.bytes);
  int64_t taken = 0;
  const auto take = [&](int64_t bytes) {
    return memory_->buffer() + std::exchange(taken, taken + AlignBuffer(bytes));
  };
  const SlotLayout slot = LayOutSlot();
  const Buffer slots = take(wanted.slot_bytes);
  for (auto& [name, memory] : ports_) {
    if (const auto state = state_.offsets.find(name); state != state_.offsets.end()) {
      memory.buffer = state_.allocation->buffer() + state->second;
      continue;
    }
    const auto offset = slot.offsets.find(name);
    memory.buffer = offset == slot.offsets.end() ? take(memory.bytes) : slots + offset->second;
    memory.slot_stride = offset == slot.offsets.end() ? 0 : slot.bytes;
  }
  const Buffer arena = take(wanted.arena_bytes);
  for (Executable& executable : executables_) {
    const bool has_slot = std::ranges::any_of(executable.list().blocks, [](const Block& block) {
      return block.name.starts_with(port::kSlotPrefix);
    });
    for (int i = 0; i < (has_slot ? slots_ : 1); ++i)
      executable.Bind(arena, [&](const std::string& name) { return Find(name, 0, 0, i); });
  }
}

void Workspace::CheckRoom(const Needs& needs, int64_t kept_bytes) const {
  std::optional<DeviceMemory> memory = device_.memory();
  if (memory) memory->free_bytes += kept_bytes;
  const int64_t arena_bytes = needs.arena_bytes + needs.slot_bytes;
  const int64_t state_bytes = needs.bytes() - arena_bytes;
  if (!memory || state_bytes + arena_bytes <= memory->free_bytes) return;
  const char* remedy = "Set a smaller train.micro_batch, or train.precision: bf16, or add workers";
  if (state_bytes + arena_bytes <= memory->total_bytes / 10 * 9) {
    remedy = "Stop the other processes that use it, or set a smaller train.micro_batch";
  } else if (state_bytes > memory->free_bytes) {
    remedy = "Add workers, freeze part of the model, or use sgd, which keeps less state";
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

Buffer Workspace::Find(std::string_view port, int64_t offset, int64_t bytes, int slot) const {
  const auto entry = ports_.find(port);
  if (entry == ports_.end() || !entry->second.buffer) throw Failure("there is no tensor ", port);
  if (offset < 0 || bytes > entry->second.bytes - offset) {
    throw Failure(bytes, " bytes from ", offset, " are not within ", port);
  }
  return entry->second.buffer.value_or(Buffer()) + (slot * entry->second.slot_stride + offset);
}

}  // namespace lockstep
