// He et al., "Deep Residual Learning for Image Recognition", with torchvision's names and strides.
#include <cmath>

#include "engine/models/models.h"
#include "engine/nn/initializers.h"
#include "engine/nn/layers.h"
#include "engine/ops/ops.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

struct ConvShape {
  int64_t channels;
  int64_t size;
  int64_t stride = 1;
};

std::unique_ptr<Module> ResNetConv(int64_t in, const ConvShape& shape) {
  const auto [out, size, stride] = shape;
  const auto fan_out = static_cast<double>(out * size * size);
  return std::make_unique<nn::Conv2d>(in, out,
                                      nn::Conv2dOptions{
                                          .size = {size, size},
                                          .conv = {{{stride, stride}, {size / 2, size / 2}}},
                                          .bias = false,
                                          .weight = nn::Normal(std::sqrt(2 / fan_out)),
                                      });
}

class ResidualBlock : public Module {
 public:
  ResidualBlock(int64_t in, const std::vector<ConvShape>& convs) {
    int64_t channels = in;
    int64_t stride = 1;
    for (const ConvShape& conv : convs) {
      const size_t number = layers_.size() + 1;
      layers_.push_back({&AddModule(absl::StrCat("conv", number), ResNetConv(channels, conv)),
                         &Add<nn::BatchNorm>(absl::StrCat("bn", number), conv.channels)});
      channels = conv.channels;
      stride *= conv.stride;
    }
    if (stride == 1 && channels == in) return;
    auto downsample = std::make_unique<nn::Sequential>();
    downsample->Append(ResNetConv(in, {channels, 1, stride}));
    downsample->Append(std::make_unique<nn::BatchNorm>(channels));
    downsample_ = &AddModule("downsample", std::move(downsample));
  }

 private:
  struct NormedConv {
    const Module* conv;
    const Module* norm;
  };

  Tensor Forward(const Tensor& x) const override {
    Tensor y;
    for (const auto& [conv, norm] : layers_) y = (*norm)((*conv)(y.defined() ? Relu(y) : x));
    return Relu(y + (downsample_ != nullptr ? (*downsample_)(x) : x));
  }

  std::vector<NormedConv> layers_;
  const Module* downsample_ = nullptr;
};

class ResNet : public Module {
 public:
  ResNet(const ResNetConfig& config, int64_t image_channels)
      : small_stem_(config.small_stem),
        conv_(AddModule("conv1",
                        ResNetConv(image_channels, small_stem_ ? ConvShape{kStemChannels, 3}
                                                               : ConvShape{kStemChannels, 7, 2}))),
        norm_(Add<nn::BatchNorm>("bn1", kStemChannels)) {
    const auto blocks = config.depth == 18 ? std::array{2, 2, 2, 2} : std::array{3, 4, 6, 3};
    int64_t channels = kStemChannels;
    for (size_t stage = 0; stage < blocks.size(); ++stage) {
      const int64_t width = kStemChannels << stage;
      for (int block = 0; block < blocks[stage]; ++block) {
        const int64_t stride = stage > 0 && block == 0 ? 2 : 1;
        const auto convs =
            config.depth == 50
                ? std::vector<ConvShape>{{width, 1}, {width, 3, stride}, {4 * width, 1}}
                : std::vector<ConvShape>{{width, 3, stride}, {width, 3}};
        blocks_.push_back(
            &Add<ResidualBlock>(absl::StrCat("layer", stage + 1, ".", block), channels, convs));
        channels = convs.back().channels;
      }
    }
    head_ = &Add<nn::Linear>("fc", channels, config.classes);
  }

 private:
  static constexpr int64_t kStemChannels = 64;

  Tensor Forward(const Tensor& images) const override {
    Tensor x = Relu(norm_(conv_(images)));
    if (!small_stem_) x = Pool2d(x, {kernel::PoolMode::kMax, {3, 3}, {{2, 2}, {1, 1}}});
    for (const Module* block : blocks_) x = (*block)(x);
    return (*head_)(Mean(x, {2, 3}));
  }

  bool small_stem_;
  const Module& conv_;
  const Module& norm_;
  std::vector<const Module*> blocks_;
  const Module* head_;
};

}  // namespace

std::unique_ptr<Module> BuildModel(const ResNetConfig& config, const TensorType& input) {
  if (config.depth != 18 && config.depth != 34 && config.depth != 50) {
    throw BadInput("a resnet's depth is 18, 34 or 50, not ", config.depth);
  }
  if (input.shape.size() != 3) {
    throw BadInput("a resnet needs images of [channels,height,width], but samples have the shape ",
                   ToString(input.shape));
  }
  return std::make_unique<ResNet>(config, input.shape[0]);
}

}  // namespace lockstep
