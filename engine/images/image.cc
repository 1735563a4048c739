#include "engine/images/image.h"

#include <algorithm>

#include "engine/formats/stored_array.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

Image Upright(const Image& stored, int orientation) {
  const bool transposes = orientation >= 5;
  const bool mirrors_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool mirrors_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  Image image = {transposes ? stored.width : stored.height,
                 transposes ? stored.height : stored.width,
                 std::vector<uint8_t>(stored.pixels.size())};
  auto next = image.pixels.begin();
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      int64_t row = transposes ? x : y;
      int64_t column = transposes ? y : x;
      if (mirrors_rows) row = stored.height - 1 - row;
      if (mirrors_columns) column = stored.width - 1 - column;
      next = std::copy_n(&stored.pixels[(row * stored.width + column) * Image::kChannels],
                         Image::kChannels, next);
    }
  }
  return image;
}

}  // namespace

void CheckPixels(int64_t height, int64_t width) {
  if (height * width > kMostPixels)
    throw BadInput("it has ", width, " × ", height, " pixels, and the most is ", kMostPixels);
}

// EXIF is a TIFF file, and this is an entry of its first directory.
int OrientationIn(std::string_view exif) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  const auto number = [&](size_t at, size_t size) {
    const std::string_view bytes = exif.substr(std::min(at, exif.size()), size);
    return exif.starts_with("MM") ? BigEndian(bytes) : LittleEndian(bytes);
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const uint64_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8)
      return static_cast<int>(value);
  }
  return 1;
}

Image DecodeImage(std::string_view file, const std::string& where, int64_t least_side) try {
  const bool is_jpeg = file.starts_with("\xFF\xD8");
  if (!is_jpeg && !file.starts_with("\x89PNG"))
    throw BadInput(file.empty() ? "it is empty" : "it is neither a JPEG nor a PNG");
  std::string exif;
  Image image = is_jpeg ? DecodeJpeg(file, least_side, exif) : DecodePng(file, exif);
  if (const int orientation = OrientationIn(exif); orientation != 1)
    return Upright(image, orientation);
  return image;
} catch (const Error& error) {
  throw BadInput(where, ": cannot read the image: ", error.what());
}

}  // namespace lockstep
