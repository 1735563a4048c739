#pragma once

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

// Consecutive samples of a global batch.
struct SampleRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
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
