#include "kernels/cpu/direct/winograd.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/base/rounding.h"
#include "kernels/cpu/direct/winograd_transforms.h"
#include "kernels/cpu/simd/parallel_for.h"
#include "kernels/cpu/simd/routines.h"
#include "kernels/host_device.h"

// Each thread takes its tiles a block at a time, and transforms, multiplies and transforms back
// while the block is in its cache.
namespace lockstep::cpu {
namespace {

constexpr int64_t kTaps = 9;
constexpr int64_t kBlockTiles = 96;  // Measured: fewer reread the filters, and more spill L2.
// Added to strides, lest powers of two put everything in one set of the cache.
constexpr int64_t kCacheLine = kBufferAlignment / sizeof(float);

int64_t CountTiles(const WindowedImages& images) {
  return images.count * ((images.rows.out + 1) / 2) * ((images.columns.out + 1) / 2);
}

// The size of the fewest blocks that hold this many tiles.
int64_t EvenBlock(int64_t tiles) {
  const int64_t blocks = DivideUp(tiles, kBlockTiles);
  return DivideUp(tiles, blocks);
}

// The layout of 16 matrices, apart from their address.
class MatrixStack {
 public:
  // Each panel is packed, as the right factor and the result of a product must be.
  static MatrixStack Panels(int64_t rows, int64_t columns) {
    const int64_t width = BestRoutines().panel_width;
    return MatrixStack({nullptr, rows * columns + kCacheLine, rows * width, width});
  }
  static MatrixStack RowMajor(int64_t rows, int64_t columns) {
    const int64_t pitch = columns % (8 * kCacheLine) == 0 ? columns + kCacheLine : columns;
    return MatrixStack({nullptr, rows * pitch + kCacheLine, BestRoutines().panel_width, pitch});
  }

  int64_t floats() const { return kWinogradPoints * layout_.point_stride; }
  // From the panel with this number on.
  PointMatrices At(float* data, int64_t panel = 0) const {
    PointMatrices matrices = layout_;
    matrices.data = data + panel * layout_.panel_stride;
    return matrices;
  }

 private:
  explicit MatrixStack(const PointMatrices& layout) : layout_(layout) {}

  PointMatrices layout_;
};

// Runs `product`, which holds the sizes and a's strides, at each point and for each panel.
void MultiplyPoints(MatrixProduct product, int64_t panels, const PointMatrices& a,
                    const PointMatrices& b, const PointMatrices& c) {
  const Routines& routines = BestRoutines();
  product.columns = product.stride = routines.panel_width;
  for (int64_t point = 0; point < kWinogradPoints; ++point) {
    product.a = a.data + point * a.point_stride;
    for (int64_t panel = 0; panel < panels; ++panel) {
      product.b = b.data + point * b.point_stride + panel * b.panel_stride;
      product.c = c.data + point * c.point_stride + panel * c.panel_stride;
      routines.multiply(product);
    }
  }
}

class WinogradConv final : public Kernel {
 public:
  WinogradConv(const WindowedImages& images, const FilterMatrix& layout, int threads)
      : images_(images), layout_(layout), threads_(threads) {}

  int64_t scratch_bytes() const override {
    return (filters_.floats() + threads_ * ThreadFloats()) * SizeOf(DType::kF32);
  }

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    const float* x = HostAddress<float>(args.inputs[0]);
    const float* weight = HostAddress<float>(args.inputs[1]);
    const float* bias = args.inputs.size() > 2 ? HostAddress<float>(args.inputs[2]) : zeros_.data();
    auto* y = HostAddress<float>(args.outputs[0]);
    auto* filters = HostAddress<float>(args.scratch);
    ParallelShare(threads_, panels_, 1, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t panel = begin; panel < end; ++panel) {
        TransformFilters(layout_, images_.channels, weight + panel * width_ * layout_.column_stride,
                         filters_.At(filters, panel));
      }
    });
    ParallelShare(threads_, CountTiles(images_), grain_,
                  [&](int64_t begin, int64_t end, int thread) {
                    float* own = filters + filters_.floats() + thread * ThreadFloats();
                    const PointMatrices inputs = inputs_.At(own);
                    const PointMatrices products = products_.At(own + inputs_.floats());
                    for (int64_t first = begin; first < end; first += grain_) {
                      const Range tiles = {first, std::min(first + grain_, end)};
                      TransformInputs(images_, tiles, x, zeros_.data(), inputs);
                      MultiplyPoints({.rows = tiles.size(),
                                      .depth = images_.channels,
                                      .a_row_stride = inputs.row_stride,
                                      .a_depth_stride = 1},
                                     panels_, inputs, filters_.At(filters), products);
                      TransformProducts(images_, tiles, products, bias, y);
                    }
                  });
  }

 private:
  int64_t ThreadFloats() const { return inputs_.floats() + products_.floats(); }

  WindowedImages images_;
  FilterMatrix layout_;
  int threads_;
  int64_t width_ = BestRoutines().panel_width;
  int64_t panels_ = images_.out_channels / width_;
  // Every block reads all the filters, so blocks are as full as an even share allows.
  int64_t grain_ = EvenBlock(DivideUp(CountTiles(images_), threads_));
  MatrixStack filters_ = MatrixStack::Panels(images_.channels, images_.out_channels);
  MatrixStack inputs_ = MatrixStack::RowMajor(kBlockTiles, images_.channels);
  MatrixStack products_ = MatrixStack::Panels(kBlockTiles, images_.out_channels);
  std::vector<float> zeros_ = std::vector<float>(std::max(images_.channels, images_.out_channels));
};

// Threads share the work by slices of the output channels and by parts of the tiles. Each slice
// transforms the inputs again, and each part needs totals of its own.
class WinogradWeightGrad final : public Kernel {
 public:
  WinogradWeightGrad(const WindowedImages& images, int threads)
      : images_(images), threads_(threads) {}

  int64_t scratch_bytes() const override {
    return (parts_ * PartFloats() + threads_ * ThreadFloats()) * SizeOf(DType::kF32);
  }

  void Enqueue(Stream& /*stream*/, const KernelArgs& args) override {
    auto* totals = HostAddress<float>(args.scratch);
    ParallelShare(threads_, parts_ * slices_, 1, [&](int64_t begin, int64_t end, int thread) {
      float* own = totals + parts_ * PartFloats() + thread * ThreadFloats();
      for (int64_t i = begin; i < end; ++i) Accumulate(args, i / slices_, i % slices_, own);
    });
    const FilterMatrix layout = {kTaps, images_.channels * kTaps};
    ParallelShare(threads_, panels_, 1, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t panel = begin; panel < end; ++panel) {
        TransformFilterGrads(
            layout, images_.channels, totals_.At(totals, panel), parts_, PartFloats(),
            HostAddress<float>(args.outputs[0]) + panel * width_ * layout.column_stride);
      }
    });
    if (args.outputs.size() > 1) FinishBias(totals, HostAddress<float>(args.outputs[1]));
  }

 private:
  static constexpr int64_t kLeastSlice = 128;
  static constexpr int64_t kSumPoint = 5;  // A dy Aᵀ holds the sum of a tile there.

  // A part's totals for the filters, and then for the bias.
  int64_t PartFloats() const { return totals_.floats() + images_.out_channels; }
  int64_t ThreadFloats() const { return inputs_.floats() + grads_.floats(); }
  // Several parts for each thread let one help another, if their totals are cheap to add up.
  int64_t PartsEach() const {
    constexpr int64_t kMostParts = 8;
    const int64_t repaying = 4 * std::max(images_.channels, kBlockTiles);
    return threads_ == 1
               ? 1
               : std::clamp<int64_t>(CountTiles(images_) / threads_ / repaying, 1, kMostParts);
  }

  void Accumulate(const KernelArgs& args, int64_t part, int64_t slice, float* own) const {
    const Range panels = {panels_ * slice / slices_, panels_ * (slice + 1) / slices_};
    const Range channels = {panels.begin * width_, panels.end * width_};
    const int64_t begin = CountTiles(images_) * part / parts_;
    const int64_t end = CountTiles(images_) * (part + 1) / parts_;
    float* totals = HostAddress<float>(args.scratch) + part * PartFloats();
    const PointMatrices inputs = inputs_.At(own);
    const PointMatrices grads = grads_.At(own + inputs_.floats());
    for (int64_t first = begin; first < end; first += kBlockTiles) {
      const Range tiles = {first, std::min(first + kBlockTiles, end)};
      TransformInputs(images_, tiles, HostAddress<float>(args.inputs[0]), zeros_.data(), inputs);
      TransformOutputGrads(images_, tiles, channels, HostAddress<float>(args.inputs[1]),
                           zeros_.data(), grads);
      MultiplyPoints({.rows = images_.channels,
                      .depth = tiles.size(),
                      .a_row_stride = 1,
                      .a_depth_stride = inputs.row_stride,
                      .accumulate = first > begin},
                     panels.size(), inputs, grads, totals_.At(totals, panels.begin));
      const float one = 1;
      for (int64_t panel = 0; panel < panels.size(); ++panel) {
        BestRoutines().multiply(
            {.rows = 1,
             .columns = width_,
             .depth = tiles.size(),
             .a = &one,
             .b = grads.data + kSumPoint * grads.point_stride + panel * grads.panel_stride,
             .c = totals + totals_.floats() + channels.begin + panel * width_,
             .stride = width_,
             .accumulate = first > begin});
      }
    }
  }

  void FinishBias(const float* totals, float* dbias) const {
    std::fill_n(dbias, images_.out_channels, 0.0F);
    for (int64_t part = 0; part < parts_; ++part) {
      const float* sums = totals + part * PartFloats() + totals_.floats();
      for (int64_t c = 0; c < images_.out_channels; ++c) dbias[c] += sums[c];
    }
  }

  WindowedImages images_;
  int threads_;
  int64_t width_ = BestRoutines().panel_width;
  int64_t panels_ = images_.out_channels / width_;
  MatrixStack totals_ = MatrixStack::Panels(images_.channels, images_.out_channels);
  int64_t slices_ = std::gcd(threads_, std::max<int64_t>(images_.out_channels / kLeastSlice, 1));
  int64_t parts_ = std::min(threads_ / slices_ * PartsEach(), CountTiles(images_));
  MatrixStack inputs_ = MatrixStack::RowMajor(kBlockTiles, images_.channels);
  MatrixStack grads_ = MatrixStack::Panels(kBlockTiles, DivideUp(panels_, slices_) * width_);
  std::vector<float> zeros_ = std::vector<float>(std::max(images_.channels, images_.out_channels));
};

}  // namespace

bool SuitsWinograd(const WindowedImages& images) {
  const auto suits = [](const WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.padding <= 2 && axis.out >= 2;
  };
  const int64_t width = BestRoutines().panel_width;
  return suits(images.rows) && suits(images.columns) && images.channels % width == 0 &&
         images.out_channels % width == 0;
}

std::unique_ptr<Kernel> MakeWinogradConv(const WindowedImages& images, int threads) {
  return std::make_unique<WinogradConv>(images, FilterMatrix{kTaps, images.channels * kTaps},
                                        threads);
}

// It is the convolution of dy with the filters flipped, and their two channel axes swapped.
std::unique_ptr<Kernel> MakeWinogradInputGrad(const WindowedImages& images, int threads) {
  WindowedImages backward = images;
  std::swap(backward.channels, backward.out_channels);
  for (WindowAxis* axis : {&backward.rows, &backward.columns}) {
    std::swap(axis->in, axis->out);
    axis->padding = 2 - axis->padding;
  }
  return std::make_unique<WinogradConv>(
      backward, FilterMatrix{images.channels * kTaps, kTaps, /*flipped=*/true}, threads);
}

std::unique_ptr<Kernel> MakeWinogradWeightGrad(const WindowedImages& images, int threads) {
  return std::make_unique<WinogradWeightGrad>(images, threads);
}

}  // namespace lockstep::cpu
