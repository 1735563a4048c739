#include "engine/data/image_transform.h"

#include <algorithm>
#include <array>

#include "kernels/base/error.h"
#include "kernels/base/number_text.h"
#include "kernels/base/philox.h"

namespace lockstep {
namespace {

constexpr int64_t kMaxCrop = 65536;
constexpr uint32_t kAugmentStream = StreamOf("data.augment");

// It divides, though a reciprocal is quicker, to give the same bits as torchvision.
void ShiftAndDivide(std::span<float> values, float shift, float divisor) {
  float* data = values.data();
  const size_t count = values.size();
#pragma omp simd
  for (size_t i = 0; i < count; ++i) data[i] = (data[i] - shift) / divisor;
}

std::vector<float> PerChannel(const std::vector<double>& values, size_t channels) {
  std::vector<float> result(values.begin(), values.end());
  result.resize(channels, result.front());
  return result;
}

// Uniform in [-crop, crop].
int64_t RandomShift(uint32_t bits, int64_t crop) { return (bits * (2 * crop + 1) >> 32) - crop; }

}  // namespace

ImageTransform::ImageTransform(const StoredArray& images, const DataConfig& config, Split split)
    : shape_(images.shape.begin() + 1, images.shape.end()),
      from_bytes_(images.encoding == Encoding::kU8),
      augment_(split == Split::kTrain ? config.augment : Augment{}) {
  if (shape_.size() == 2) shape_.insert(shape_.begin(), 1);
  if (augment_ != Augment{} && shape_.size() != 3) {
    throw BadInput(images.path, ": data.augment needs images of [N,H,W] or [N,C,H,W], but these ",
                   "are ", ToString(images.shape));
  }
  if (augment_.crop < 0 || augment_.crop > kMaxCrop) {
    throw BadInput("data.augment.crop is ", augment_.crop, ", but must be from 0 to ", kMaxCrop);
  }
  if (!config.normalize) return;
  const Normalize& normalize = *config.normalize;
  const size_t channels = shape_.empty() ? 1 : shape_.front();
  for (size_t count : {normalize.mean.size(), normalize.std.size()}) {
    if (count != 1 && count != channels) {
      throw BadInput(images.path, ": data.normalize has ", count, " values, but these images have ",
                     Counted(channels, "channel"), ": they are ", ToString(images.shape),
                     ", read as [N,H,W] or [N,C,H,W]");
    }
  }
  const size_t groups = std::max(normalize.mean.size(), normalize.std.size());
  mean_ = PerChannel(normalize.mean, groups);
  std_ = PerChannel(normalize.std, groups);
}

void ImageTransform::Apply(StepKey key, int64_t position, std::span<float> pixels,
                           std::vector<float>& scratch) const {
  if (augment_ != Augment{}) {
    scratch.assign(pixels.begin(), pixels.end());
    CropAndFlip(key, position, scratch, pixels);
  }
  if (from_bytes_) ShiftAndDivide(pixels, 0, UINT8_MAX);
  for (size_t group = 0; group < mean_.size(); ++group) {
    const size_t size = pixels.size() / mean_.size();
    ShiftAndDivide(pixels.subspan(group * size, size), mean_[group], std_[group]);
  }
}

void ImageTransform::CropAndFlip(StepKey key, int64_t position, std::span<const float> from,
                                 std::span<float> to) const {
  const std::array<uint32_t, 4> bits =
      Philox(key.seed, position, static_cast<uint32_t>(key.step), kAugmentStream);
  const int64_t dy = RandomShift(bits[0], augment_.crop);
  const int64_t dx = RandomShift(bits[1], augment_.crop);
  const bool flip = augment_.flip && bits[2] % 2 == 1;
  const int64_t height = shape_[1];
  const int64_t width = shape_[2];
  // Pixel (y, x) comes from (y + dy, x + dx), where there is one.
  const int64_t left = std::max<int64_t>(0, -dx);
  const int64_t right = std::min(width, width - dx);
  std::fill(to.begin(), to.end(), 0.0F);
  if (left >= right) return;
  for (int64_t channel = 0; channel < shape_[0]; ++channel) {
    for (int64_t y = std::max<int64_t>(0, -dy); y < std::min(height, height - dy); ++y) {
      const int64_t row = (channel * height + y) * width;
      const auto source = from.subspan(row + dy * width + left + dx, right - left);
      if (flip) {
        std::reverse_copy(source.begin(), source.end(), &to[row + width - right]);
      } else {
        std::copy(source.begin(), source.end(), &to[row + left]);
      }
    }
  }
}

}  // namespace lockstep
