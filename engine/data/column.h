#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/data/batch.h"
#include "engine/data/dataset.h"
#include "engine/data/image_transform.h"
#include "engine/formats/stored_array.h"

namespace lockstep {

enum class ColumnRole : uint8_t { kInput, kTarget };

// One field of every sample: arrays, one after another, whose first axis counts samples.
class Column {
 public:
  // The parts agree in every other axis, and none is empty.
  Column(std::string name, ColumnRole role, SampleNeeds needs, std::vector<StoredArray> parts,
         std::optional<ImageTransform> transform = std::nullopt);

  const Field& field() const { return field_; }
  ColumnRole role() const { return role_; }
  int64_t size() const { return starts_.back(); }
  const std::string& first_path() const { return parts_.front().path; }
  int64_t held_bytes() const;  // As Dataset's.

  void CheckValues(const ValueLimits& limits, int64_t most_values) const;

  // The samples lie at `places` of their global batch.
  void Read(std::span<const int64_t> samples, const ValueLimits& limits, StepKey key,
            const SampleRange& places, std::vector<std::byte>& to) const;

 private:
  struct Place {
    const StoredArray& part;
    int64_t first;  // The sample's first element.
  };

  Place Locate(int64_t sample) const;
  void Prefetch(Place place) const;
  std::optional<int64_t> LimitFrom(const ValueLimits& limits) const;
  void ReadIntegers(Place place, std::optional<int64_t> limit, std::span<int32_t> to,
                    std::vector<std::byte>& scratch) const;
  [[noreturn]] void ThrowBadValue(Place place, std::optional<int64_t> limit) const;

  Field field_;
  ColumnRole role_;
  bool as_stored_;  // Its integers may be any that the model does not rule out.
  std::vector<StoredArray> parts_;
  std::vector<int64_t> starts_ = {0};  // Each part's first sample, then the total.
  std::optional<ImageTransform> transform_;
  int64_t elements_ = 0;  // Of one sample.
};

}  // namespace lockstep
