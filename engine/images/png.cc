#include <png.h>

#include <algorithm>

#include "engine/images/image.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

// libpng reports a fault by jumping out, so all that owns memory lives here.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view file)
      : unread_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Image Decode(std::string& exif) {
    if (info_ == nullptr) throw Failure("out of memory");
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp)
    if (setjmp(png_jmpbuf(png_)) != 0) throw BadInput(message_);
    ReadAsRgba();
    png_uint_32 size = 0;
    if (png_bytep bytes = nullptr; png_get_eXIf_1(png_, info_, &size, &bytes) != 0)
      exif.assign(bytes, bytes + size);
    std::vector<uint8_t>& pixels = image_.pixels;
    for (size_t i = 0; i < pixels.size() / 4; ++i) {
      const int alpha = pixels[4 * i + 3];
      for (size_t c = 0; c < 3; ++c)
        pixels[3 * i + c] = 255 - alpha + (pixels[4 * i + c] * alpha + 127) / 255;
    }
    pixels.resize(pixels.size() / 4 * 3);
    return std::move(image_);
  }

 private:
  [[noreturn]] static void Fail(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  void ReadAsRgba() {
    png_set_read_fn(png_, &unread_, [](png_structp png, png_bytep to, size_t size) {
      auto& unread = *static_cast<std::string_view*>(png_get_io_ptr(png));
      if (size > unread.size()) png_error(png, "the file is cut short");
      std::copy_n(unread.begin(), size, to);
      unread.remove_prefix(size);
    });
    png_read_info(png_, info_);
    image_.height = png_get_image_height(png_, info_);
    image_.width = png_get_image_width(png_, info_);
    CheckPixels(image_.height, image_.width);
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    png_set_add_alpha(png_, UINT8_MAX, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    image_.pixels.resize(image_.height * image_.width * 4);
    for (int64_t row = 0; row < passes * image_.height; ++row)
      png_read_row(png_, &image_.pixels[row % image_.height * image_.width * 4], nullptr);
  }

  std::string_view unread_;
  std::string message_;
  png_structp png_;
  png_infop info_;
  Image image_;
};

}  // namespace

Image DecodePng(std::string_view file, std::string& exif) { return PngDecoder(file).Decode(exif); }

}  // namespace lockstep
