#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/tensor/tensor_impl.h"

namespace lockstep {

// An op that ran on a tensor that requires a gradient, or such a tensor itself (a leaf). Tensors
// own the entries that made them, so the tape lives as long as its results do.
struct TapeEntry {
  TapeEntry();
  TapeEntry(const TapeEntry&) = delete;
  TapeEntry& operator=(const TapeEntry&) = delete;
  ~TapeEntry();

  // Throws if an operand has been written in place since.
  void CheckUnchanged() const;

  int64_t sequence;           // Later entries have larger ones.
  const OpDef* op = nullptr;  // Null for a leaf.
  Attributes attributes;
  std::string scope;
  int block = 0;
  std::vector<TapeEdge> sources;  // By input.
  // As they were then, and off the tape.
  Tensors inputs;
  Tensors outputs;
  int64_t versions = 0;  // The sum of their storages' versions, which only grow.
};

// Puts the outputs on the tape, if an input is on it.
void RecordOnTape(const OpDef& op, const Attributes& attributes, const Tensors& inputs,
                  const Tensors& outputs);

}  // namespace lockstep
