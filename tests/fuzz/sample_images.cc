#include <png.h>

#include <cstdio>  // jpeglib.h needs FILE.
#include <cstdlib>
#include <numeric>

#include "jpeglib.h"
#include "tests/fuzz/samples.h"

namespace lockstep::fuzz {
namespace {

constexpr int kSampleHeight = 9;
constexpr int kSampleWidth = 17;

std::vector<uint8_t> Ramp() {
  std::vector<uint8_t> bytes(size_t{8} * kSampleHeight * kSampleWidth);
  std::iota(bytes.begin(), bytes.end(), uint8_t{0});
  return bytes;
}

std::string SampleJpeg(J_COLOR_SPACE space, int channels, uint8_t orientation) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  std::vector<uint8_t> file(size_t{1} << 16);
  uint8_t* start = file.data();
  uint64_t size = file.size();
  jpeg_mem_dest(&jpeg, &start, &size);
  jpeg.image_width = kSampleWidth;
  jpeg.image_height = kSampleHeight;
  jpeg.input_components = channels;
  jpeg.in_color_space = space;
  jpeg_set_defaults(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  const std::vector<uint8_t> exif = {'E', 'x', 'i', 'f', 0, 0,           'M', 'M',  0, 42,
                                     0,   0,   0,   8,   0, 1,           1,   0x12, 0, 3,
                                     0,   0,   0,   1,   0, orientation, 0,   0};
  jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif.data(), exif.size());
  std::vector<uint8_t> pixels = Ramp();
  for (uint8_t* row = pixels.data(); jpeg.next_scanline < jpeg.image_height; row += kSampleWidth)
    jpeg_write_scanlines(&jpeg, &row, 1);
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  return {start, start + size};
}

std::string SamplePng(uint32_t format) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = kSampleWidth,
                .height = kSampleHeight,
                .format = format,
                .colormap_entries = 256};
  std::string file(size_t{1} << 16, '\0');
  size_t size = file.size();
  const std::vector<uint8_t> pixels = Ramp();
  if (png_image_write_to_memory(&png, file.data(), &size, 0, pixels.data(), 0, pixels.data()) == 0)
    std::abort();
  return file.substr(0, size);
}

}  // namespace

std::vector<std::string> SampleImages() {
  return {SampleJpeg(JCS_RGB, 3, 6),      SampleJpeg(JCS_GRAYSCALE, 1, 3),
          SampleJpeg(JCS_CMYK, 4, 1),     SamplePng(PNG_FORMAT_RGBA),
          SamplePng(PNG_FORMAT_LINEAR_Y), SamplePng(PNG_FORMAT_RGBA_COLORMAP)};
}

}  // namespace lockstep::fuzz
