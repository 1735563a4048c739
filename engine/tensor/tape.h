#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/tensor/tensor_impl.h"

namespace lockstep {

using GradientRule = std::function<Tensors(const GradientArgs&)>;

// A step that ran on a tensor that requires a gradient, or such a tensor itself (a leaf). Tensors
// own the entries that made them, so the tape lives as long as its results do.
struct TapeEntry {
  TapeEntry();
  TapeEntry(const TapeEntry&) = delete;
  TapeEntry& operator=(const TapeEntry&) = delete;
  ~TapeEntry();

  bool is_leaf() const { return sources.empty(); }

  int64_t sequence;           // Later entries have larger ones.
  const OpDef* op = nullptr;  // Null for a leaf, and for a step that has its own rule.
  GradientRule rule;
  Attributes attributes;
  std::string scope;
  int block = 0;
  std::vector<TapeEdge> sources;  // By input.
  // As they were then, and off the tape. A gradient may use their types whatever has happened to
  // them since, but reading one that has been written in place throws.
  Tensors inputs;
  Tensors outputs;
  // Backward() gives it the whole gradient of each output that has one.
  std::function<void(int output, const Tensor& gradient)> observer;
};

// Puts the outputs on the tape, if an input is on it.
void RecordOnTape(const OpDef& op, const Attributes& attributes, const Tensors& inputs,
                  const Tensors& outputs);
// The same for a step that is no op. The tape keeps no inputs for its rule.
void RecordOnTape(GradientRule rule, const Tensors& inputs, const Tensors& outputs);

// Another handle to the same data or traced value, off the tape.
Tensor Detached(const Tensor& tensor);

}  // namespace lockstep
