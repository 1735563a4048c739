#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/data/data_config.h"
#include "engine/data/dataset.h"
#include "engine/formats/stored_array.h"

namespace lockstep {

// Turns decoded pixels into a model's input: crops and flips, scales, then normalises.
class ImageTransform {
 public:
  // Throws kBadInput if the options do not fit the images.
  ImageTransform(const StoredArray& images, const DataConfig& config, Split split);

  // Of one sample. Images stored as [N,H,W] have gained a channel.
  const Shape& shape() const { return shape_; }

  // `position` is the sample's place in its global batch.
  void Apply(StepKey key, int64_t position, std::span<float> pixels,
             std::vector<float>& scratch) const;

 private:
  void CropAndFlip(StepKey key, int64_t position, std::span<const float> from,
                   std::span<float> to) const;

  Shape shape_;
  bool from_bytes_;
  Augment augment_;
  std::vector<float> mean_;  // One for each channel, or one for all. Empty without `normalize`.
  std::vector<float> std_;
};

}  // namespace lockstep
