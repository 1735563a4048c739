// He et al., "Deep Residual Learning for Image Recognition", with torchvision's strides. It has
// torchvision's names, or when it is published, those of Hugging Face's
// ResNetForImageClassification.
#include <cmath>

#include "engine/models/family.h"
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

struct ResNetShape {
  int64_t stem_channels = 64;
  bool small_stem = false;
  std::vector<int64_t> depths;  // By stage, as are the channels that leave it.
  std::vector<int64_t> channels;
  bool is_bottleneck = false;
  bool strides_first_stage = false;
  bool strides_first_conv = false;  // Of a bottleneck, in place of the second.
  int64_t classes = 0;
  bool is_published = false;

  std::vector<ConvShape> Block(size_t stage, int64_t block) const {
    const int64_t stride = block == 0 && (stage > 0 || strides_first_stage) ? 2 : 1;
    const int64_t out = channels[stage];
    if (!is_bottleneck) return {{out, 3, stride}, {out, 3}};
    const int64_t early = strides_first_conv ? stride : 1;
    return {{out / 4, 1, early}, {out / 4, 3, stride / early}, {out, 1}};
  }
};

// A module made of convolutions that are each followed by a batch norm.
class NormedConvs : public Module {
 protected:
  struct NormedConv {
    const Module* conv = nullptr;
    const Module* norm = nullptr;

    Tensor operator()(const Tensor& x) const { return (*norm)((*conv)(x)); }
  };

  explicit NormedConvs(bool is_published) : is_published_(is_published) {}

  // Takes torchvision's names for the two, and Hugging Face's for the pair.
  NormedConv AddPair(const std::string& conv, const std::string& norm, const std::string& pair,
                     int64_t in, const ConvShape& shape) {
    return {&AddModule(is_published_ ? pair + ".convolution" : conv, ResNetConv(in, shape)),
            &Add<nn::BatchNorm>(is_published_ ? pair + ".normalization" : norm, shape.channels)};
  }

 private:
  bool is_published_;
};

class ResidualBlock : public NormedConvs {
 public:
  ResidualBlock(int64_t in, const std::vector<ConvShape>& convs, bool is_published)
      : NormedConvs(is_published) {
    int64_t channels = in;
    int64_t stride = 1;
    for (const ConvShape& conv : convs) {
      const size_t index = layers_.size();
      layers_.push_back(AddPair(absl::StrCat("conv", index + 1), absl::StrCat("bn", index + 1),
                                absl::StrCat("layer.", index), channels, conv));
      channels = conv.channels;
      stride *= conv.stride;
    }
    if (stride != 1 || channels != in)
      shortcut_ = AddPair("downsample.0", "downsample.1", "shortcut", in, {channels, 1, stride});
  }

 private:
  Tensor Forward(const Tensor& x) const override {
    Tensor y;
    for (const NormedConv& layer : layers_) y = layer(y.defined() ? Relu(y) : x);
    return Relu(y + (shortcut_.conv != nullptr ? shortcut_(x) : x));
  }

  std::vector<NormedConv> layers_;
  NormedConv shortcut_;
};

class ResNet : public NormedConvs {
 public:
  ResNet(const ResNetShape& shape, const TensorType& input)
      : NormedConvs(shape.is_published), small_stem_(shape.small_stem) {
    if (input.shape.size() != 3) {
      throw BadInput(
          "a resnet needs images of [channels,height,width], but samples have the shape ",
          ToString(input.shape));
    }
    int64_t channels = shape.stem_channels;
    stem_ = AddPair("conv1", "bn1", "resnet.embedder.embedder", input.shape[0],
                    small_stem_ ? ConvShape{channels, 3} : ConvShape{channels, 7, 2});
    for (size_t stage = 0; stage < shape.depths.size(); ++stage) {
      const std::string prefix = shape.is_published
                                     ? absl::StrCat("resnet.encoder.stages.", stage, ".layers.")
                                     : absl::StrCat("layer", stage + 1, ".");
      for (int64_t block = 0; block < shape.depths[stage]; ++block) {
        blocks_.push_back(&Add<ResidualBlock>(absl::StrCat(prefix, block), channels,
                                              shape.Block(stage, block), shape.is_published));
        channels = shape.channels[stage];
      }
    }
    head_ = &Add<nn::Linear>(shape.is_published ? "classifier.1" : "fc", channels, shape.classes);
  }

 private:
  Tensor Forward(const Tensor& images) const override {
    Tensor x = Relu(stem_(images));
    if (!small_stem_) x = Pool2d(x, {kernel::PoolMode::kMax, {3, 3}, {{2, 2}, {1, 1}}});
    for (const Module* block : blocks_) x = (*block)(x);
    return (*head_)(Mean(x, {2, 3}));
  }

  bool small_stem_;
  NormedConv stem_;
  std::vector<const Module*> blocks_;
  const Module* head_;
};

std::unique_ptr<Module> BuildPublishedResNet(const Settings& config, const Adjustments& adjustments,
                                             const TensorType& input) {
  config.Require("hidden_act", R"("relu")");
  const std::string kind = config.Text("layer_type", "bottleneck");
  if (kind != "basic" && kind != "bottleneck") throw config.Unsupported("layer_type");
  const ResNetShape shape = {.stem_channels = config.Size("embedding_size", 64, kWidest),
                             .depths = config.Sizes("depths", kMostLayers / 10),
                             .channels = config.Sizes("hidden_sizes", kWidest),
                             .is_bottleneck = kind == "bottleneck",
                             .strides_first_stage = config.Flag("downsample_in_first_stage", false),
                             .strides_first_conv = config.Flag("downsample_in_bottleneck", false),
                             .classes = adjustments.classes,
                             .is_published = true};
  if (shape.depths.size() != shape.channels.size())
    throw config.Unsupported("depths", ": it needs one for each of hidden_sizes");
  return std::make_unique<ResNet>(shape, input);
}

}  // namespace

const Family kResNetFamily = {"resnet",
                              "resnet",
                              "",
                              "ResNetForImageClassification",
                              "classifier.1",
                              "",
                              BuildPublishedResNet};

std::unique_ptr<Module> BuildModel(const ResNetConfig& config, const TensorType& input) {
  if (config.depth != 18 && config.depth != 34 && config.depth != 50) {
    throw BadInput("a resnet's depth is 18, 34 or 50, not ", config.depth);
  }
  using Sizes = std::vector<int64_t>;
  const bool is_bottleneck = config.depth == 50;
  return std::make_unique<ResNet>(
      ResNetShape{
          .small_stem = config.small_stem,
          .depths = config.depth == 18 ? Sizes{2, 2, 2, 2} : Sizes{3, 4, 6, 3},
          .channels = is_bottleneck ? Sizes{256, 512, 1024, 2048} : Sizes{64, 128, 256, 512},
          .is_bottleneck = is_bottleneck,
          .classes = config.classes},
      input);
}

}  // namespace lockstep
