#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "engine/graph/graph.h"
#include "engine/tensor/tensor.h"
#include "kernels/device.h"

// The inside of a Tensor. Internal to the engine.
namespace lockstep {

struct TapeEntry;

struct Storage {
  Device& device;
  std::unique_ptr<Allocation> memory;  // Null where the tape has let go of an operand.
  int64_t version = 0;  // Counts in-place writes, so that the tape notices a stale operand.
};

// One output of an entry of the tape.
struct TapeEdge {
  std::shared_ptr<TapeEntry> entry;
  int output = 0;
};

struct TensorImpl {
  TensorType type;

  // With data.
  std::shared_ptr<Storage> storage;
  Strides strides;
  int64_t offset = 0;  // In elements.
  // For an operand that the tape keeps, and its views: the storage's version when it was kept.
  std::optional<int64_t> kept_version;

  // When traced.
  int64_t trace = 0;
  ValueId value = 0;

  TapeEdge origin;  // Has no entry unless the tensor requires a gradient.

  bool is_stale() const { return kept_version && *kept_version != storage->version; }
  TensorDesc desc() const { return {type.dtype, type.shape, strides}; }
  Buffer buffer() const { return storage->memory->buffer() + offset * SizeOf(type.dtype); }
};

}  // namespace lockstep
