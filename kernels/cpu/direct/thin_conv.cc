#include "kernels/cpu/direct/thin_conv.h"

#include <algorithm>

#include "kernels/base/rounding.h"
#include "kernels/cpu/simd/operands.h"
#include "kernels/cpu/simd/parallel_for.h"
#include "kernels/cpu/simd/routines.h"
#include "kernels/host_device.h"

namespace lockstep::cpu {
namespace {

// Unfolds a band of output rows at a time into a matrix that stays in cache. It has a column for
// each pixel, a row for each tap of a filter, and a last row of ones, whose tap is the bias.
class Patches {
 public:
  explicit Patches(const WindowedImages& images) : images_(images) {}

  int64_t taps() const { return images_.channels * images_.rows.size * images_.columns.size; }
  int64_t pitch() const { return pitch_; }
  int64_t floats() const { return (taps() + 1) * pitch_; }
  // Of a [taps + 1, output channels] matrix.
  int64_t filter_floats() const { return RoundUp((taps() + 1) * images_.out_channels, kLine); }

  // Calls use(offset in y, pixels) with each band of the rows [begin, end) of all the images.
  template <typename Use>
  void ForEachBand(const float* x, int64_t begin, int64_t end, float* matrix, Use use) const {
    std::fill_n(matrix, taps() * pitch_, 0.0F);  // The padding at the sides stays so.
    std::fill_n(matrix + taps() * pitch_, pitch_, 1.0F);
    const int64_t width = images_.columns.out;
    for (int64_t first = begin; first < end; first += band_) {
      const int64_t rows = std::min(band_, end - first);
      for (int64_t i = 0; i < rows; ++i) UnfoldRow(x, first + i, matrix + i * width);
      use(first * images_.out_row(), rows * width);
    }
  }

 private:
  static constexpr int64_t kLine = kBufferAlignment / sizeof(float);
  static constexpr int64_t kBandPixels = 192;

  void UnfoldRow(const float* x, int64_t row, float* matrix) const {
    const WindowAxis down = images_.rows;
    const WindowAxis across = images_.columns;
    const int64_t channels = images_.channels;
    const int64_t step = across.stride * channels;
    const float* image = x + row / down.out * images_.in_image();
    const int64_t top = down.Start(row % down.out);
    for (int64_t kw = 0; kw < across.size; ++kw) {
      int64_t begin = 0;
      int64_t end = across.out;
      while (begin < end && across.Start(begin) + kw < 0) ++begin;
      while (begin < end && across.Start(end - 1) + kw >= across.in) --end;
      for (int64_t kh = 0; kh < down.size; ++kh) {
        const int64_t h = top + kh;
        const int64_t pixel = h * across.in + across.Start(begin) + kw;
        for (int64_t c = 0; c < channels; ++c) {
          float* to = matrix + ((c * down.size + kh) * across.size + kw) * pitch_ + begin;
          if (h < 0 || h >= down.in || begin == end) {
            std::fill_n(to, end - begin, 0.0F);
          } else {
            CopyEvery(step, image + pixel * channels + c, end - begin, to);
          }
        }
      }
    }
  }

  static void CopyEvery(int64_t step, const float* from, int64_t count, float* to) {
    if (step == 1) {
      std::copy_n(from, count, to);
      return;
    }
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * step];
  }

  WindowedImages images_;
  int64_t band_ = std::max<int64_t>(kBandPixels / images_.columns.out, 1);
  int64_t pitch_ = RoundUp(band_ * images_.columns.out, 2 * kLine) + kLine;
};

class ThinKernel : public Kernel {
 public:
  ThinKernel(const WindowedImages& images, int threads)
      : patches_(images),
        rows_(images.count * images.rows.out),
        channels_(images.out_channels),
        parts_(static_cast<int>(std::min<int64_t>(threads == 1 ? 1 : kPartsEach * threads, rows_))),
        threads_(threads) {}

  int64_t scratch_bytes() const final { return parts_ * PartFloats() * SizeOf(DType::kF32); }

 protected:
  static constexpr int kPartsEach = 8;  // So that one thread can help another.

  // Each part has a matrix of filters, or of their gradients, and then its patches.
  int64_t PartFloats() const { return patches_.filter_floats() + patches_.floats(); }

  // Calls body(first row, end row, filters, patches) for each part.
  template <typename Body>
  void ForEachPart(const KernelArgs& args, const Body& body) const {
    ParallelShare(threads_, parts_, 1, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t part = begin; part < end; ++part) {
        float* own = HostAddress<float>(args.scratch) + part * PartFloats();
        body(rows_ * part / parts_, rows_ * (part + 1) / parts_, own,
             own + patches_.filter_floats());
      }
    });
  }

  Patches patches_;
  int64_t rows_;
  int64_t channels_;  // Of y.
  int parts_;
  int threads_;
};

class ThinConv final : public ThinKernel {
 public:
  using ThinKernel::ThinKernel;

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    const int64_t taps = patches_.taps();
    const bool has_bias = args.inputs.size() > 2;
    ForEachPart(args, [&](int64_t begin, int64_t end, float* filters, float* matrix) {
      BestRoutines().transpose(HostAddress(args.inputs[1]), taps, filters, channels_, channels_,
                               taps);
      if (has_bias) {
        std::copy_n(HostAddress<float>(args.inputs[2]), channels_, filters + taps * channels_);
      }
      const auto multiply = [&](int64_t offset, int64_t pixels) {
        BestRoutines().multiply({.rows = pixels,
                                 .columns = channels_,
                                 .depth = has_bias ? taps + 1 : taps,
                                 .a = matrix,
                                 .a_row_stride = 1,
                                 .a_depth_stride = patches_.pitch(),
                                 .b = filters,
                                 .c = HostAddress<float>(args.outputs[0]) + offset,
                                 .stride = channels_});
      };
      patches_.ForEachBand(HostAddress<float>(args.inputs[0]), begin, end, matrix, multiply);
    });
  }
};

class ThinWeightGrad final : public ThinKernel {
 public:
  using ThinKernel::ThinKernel;

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    const int64_t taps = patches_.taps();
    ForEachPart(args, [&](int64_t begin, int64_t end, float* totals, float* matrix) {
      std::fill_n(totals, patches_.filter_floats(), 0.0F);
      const auto multiply = [&](int64_t offset, int64_t pixels) {
        BestRoutines().multiply({.rows = taps + 1,
                                 .columns = channels_,
                                 .depth = pixels,
                                 .a = matrix,
                                 .a_row_stride = patches_.pitch(),
                                 .a_depth_stride = 1,
                                 .b = HostAddress<float>(args.inputs[1]) + offset,
                                 .c = totals,
                                 .stride = channels_,
                                 .accumulate = true});
      };
      patches_.ForEachBand(HostAddress<float>(args.inputs[0]), begin, end, matrix, multiply);
    });
    auto* totals = HostAddress<float>(args.scratch);
    for (int64_t part = 1; part < parts_; ++part) {
      const float* more = totals + part * PartFloats();
      for (int64_t i = 0; i < patches_.filter_floats(); ++i) totals[i] += more[i];
    }
    BestRoutines().transpose(totals, channels_, HostAddress(args.outputs[0]), taps, taps,
                             channels_);
    if (args.outputs.size() > 1) {
      std::copy_n(totals + taps * channels_, channels_, HostAddress<float>(args.outputs[1]));
    }
  }
};

}  // namespace

bool SuitsThinConv(const WindowedImages& images) {
  constexpr int64_t kMostChannels = 4;
  return images.channels <= kMostChannels && images.out_channels % BestRoutines().panel_width == 0;
}

std::unique_ptr<Kernel> MakeThinConv(const WindowedImages& images, int threads) {
  return std::make_unique<ThinConv>(images, threads);
}

std::unique_ptr<Kernel> MakeThinWeightGrad(const WindowedImages& images, int threads) {
  return std::make_unique<ThinWeightGrad>(images, threads);
}

}  // namespace lockstep::cpu
