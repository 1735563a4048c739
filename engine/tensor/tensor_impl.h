#pragma once

#include <cstdint>
#include <memory>

#include "engine/graph/graph.h"
#include "engine/tensor/tensor.h"
#include "kernels/device.h"

// The inside of a Tensor. Internal to the engine.
namespace lockstep {

struct TapeEntry;

struct Storage {
  Device& device;
  std::unique_ptr<Allocation> memory;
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

  // When traced.
  int64_t trace = 0;
  ValueId value = 0;

  TapeEdge origin;  // Has no entry unless the tensor requires a gradient.

  TensorDesc desc() const { return {type.dtype, type.shape, strides}; }
  Buffer buffer() const { return storage->memory->buffer() + offset * SizeOf(type.dtype); }
};

}  // namespace lockstep
