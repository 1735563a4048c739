#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/base/shape.h"

namespace lockstep {

// One of the tensors of a sample; its shape has no batch dimension.
struct Field {
  std::string name;
  TensorType type;

  bool operator==(const Field&) const = default;
};

struct SampleSpec {
  std::vector<Field> inputs;
  std::vector<Field> targets;

  bool operator==(const SampleSpec&) const = default;
};

// Samples of a global batch: the first `run` of every `period` from `begin` to `end`.
struct SampleRange {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t run = 1;
  int64_t period = 1;

  // How many come before that place in the global batch.
  int64_t Before(int64_t place) const {
    return (place - begin) / period * run + std::min((place - begin) % period, run);
  }
  int64_t size() const { return Before(end); }
  // The place of one of them in the global batch.
  int64_t operator[](int64_t i) const { return begin + i / run * period + i % run; }
  bool operator==(const SampleRange&) const = default;
};

// One replica's part of a global batch, in host memory.
struct Batch {
  int64_t global_size = 0;
  SampleRange range;
  // The inputs, then the targets, in SampleSpec's order. Each is range.size() samples, row-major.
  std::vector<std::vector<std::byte>> fields;
};

}  // namespace lockstep
