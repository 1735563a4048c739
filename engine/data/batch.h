#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/shape.h"

namespace lockstep {

// One of the tensors of a sample; its shape has no batch dimension.
struct Field {
  std::string name;
  TensorType type;

  bool operator==(const Field&) const = default;
};

// What may come with a row of tokens, with a value for each. Most are as transformers names them.
namespace input_name {

inline constexpr const char* kMask = "attention_mask";  // 0 for padding.
inline constexpr const char* kPositions = "position_ids";
inline constexpr const char* kSegments =
    "segment_ids";  // The samples of a packed row differ in it.
inline constexpr const char* kTypes = "token_type_ids";

inline bool Accompanies(std::string_view name) {
  return name == kMask || name == kPositions || name == kSegments || name == kTypes;
}

}  // namespace input_name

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
