#include <array>
#include <csetjmp>
#include <cstdio>

// It needs <cstdio> first.
#include <jpeglib.h>
// And this one needs that.
#include <jerror.h>

#include "absl/strings/strip.h"
#include "engine/images/image.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

// libjpeg reports a fault by jumping out, so all that owns memory lives here.
class JpegDecoder {
 public:
  JpegDecoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = Fail;
    // Where the data ends early it would only warn, and make the rest grey.
    errors_.emit_message = [](j_common_ptr info, int /*level*/) {
      if (info->err->msg_code == JWRN_JPEG_EOF || info->err->msg_code == JWRN_HIT_MARKER)
        Fail(info);
    };
    progress_.progress_monitor = [](j_common_ptr info) {
      constexpr int kMostScans = 500;
      if (static_cast<JpegDecoder*>(info->client_data)->info_.input_scan_number <= kMostScans)
        return;
      info->err->msg_code = JERR_NOTIMPL;
      Fail(info);
    };
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&info_); }

  Image Decode(std::string_view file, int64_t least_side, std::string& exif) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp)
    if (setjmp(escape_) != 0) throw BadInput(message_.data());
    Start(file, least_side, exif);
    const int64_t pitch = image_.width * info_.output_components;
    image_.pixels.resize(image_.height * pitch);
    while (info_.output_scanline < info_.output_height) {
      JSAMPROW row = &image_.pixels[info_.output_scanline * pitch];
      jpeg_read_scanlines(&info_, &row, 1);
    }
    if (info_.out_color_space == JCS_CMYK) RemoveInk();
    return std::move(image_);
  }

 private:
  [[noreturn]] static void Fail(j_common_ptr info) {
    auto* self = static_cast<JpegDecoder*>(info->client_data);
    info->err->format_message(info, self->message_.data());
    std::longjmp(self->escape_, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
  }

  void Start(std::string_view file, int64_t least_side, std::string& exif) {
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_save_markers(&info_, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(&info_, TRUE);
    CheckPixels(info_.image_height, info_.image_width);
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker != nullptr;
         marker = marker->next) {
      std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (absl::ConsumePrefix(&data, std::string_view("Exif\0\0", 6))) exif = data;
    }
    info_.out_color_space = info_.num_components == 4 ? JCS_CMYK : JCS_RGB;
    // Twice what is needed is left, so that the resize still does the filtering.
    const int64_t side = std::min(info_.image_height, info_.image_width);
    while (info_.scale_denom < 8 && side / info_.scale_denom >= 4 * least_side)
      info_.scale_denom *= 2;
    jpeg_start_decompress(&info_);
    image_.height = info_.output_height;
    image_.width = info_.output_width;
  }

  // Files store each ink inverted, as Photoshop first did.
  void RemoveInk() {
    std::vector<uint8_t>& pixels = image_.pixels;
    for (size_t i = 0; i < pixels.size() / 4; ++i) {
      const int light = pixels[4 * i + 3];
      for (size_t c = 0; c < 3; ++c) pixels[3 * i + c] = (pixels[4 * i + c] * light + 127) / 255;
    }
    pixels.resize(pixels.size() / 4 * 3);
  }

  jpeg_decompress_struct info_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf escape_ = {};
  std::array<char, JMSG_LENGTH_MAX> message_ = {};
  Image image_;
};

}  // namespace

Image DecodeJpeg(std::string_view file, int64_t least_side, std::string& exif) {
  return JpegDecoder().Decode(file, least_side, exif);
}

}  // namespace lockstep
