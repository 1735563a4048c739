#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/data/data_config.h"

namespace lockstep {

inline constexpr int64_t kMostPixels = int64_t{1} << 27;

struct Image {
  static constexpr int64_t kChannels = 3;

  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> pixels;  // Rows of RGB.
};

// A JPEG or a PNG, whatever its name, as a viewer shows it: upright, and over white where it is
// transparent. One with sides of several times `least_side` may come smaller. Throws kBadInput,
// starting with `where`.
Image DecodeImage(std::string_view file, const std::string& where, int64_t least_side);

// Fills [3, size, size] with values from 0 to 255, as Pillow's resize gives them.
void FitImage(const Image& image, const ImageFit& fit, std::span<float> to);

// The parts of DecodeImage. The first two leave the image as it is stored, and its EXIF in `exif`.
Image DecodeJpeg(std::string_view file, int64_t least_side, std::string& exif);
Image DecodePng(std::string_view file, std::string& exif);
void CheckPixels(int64_t height, int64_t width);
// From 1 to 8, as EXIF numbers them, and 1 if it does not say.
int OrientationIn(std::string_view exif);

}  // namespace lockstep
