// Dosovitskiy et al.'s vision transformer, with the names in the files of Hugging Face's
// ViTForImageClassification.
#include "engine/models/encoder.h"
#include "engine/models/token_model.h"
#include "engine/ops/ops.h"

namespace lockstep {
namespace {

class VitEmbeddings : public Module {
 public:
  VitEmbeddings(const EncoderConfig& config, const Shape& image, int64_t patch)
      : first_(AddParameter("cls_token", {1, 1, config.width}, PublishedWeights())),
        positions_(AddParameter("position_embeddings",
                                {1, 1 + (image[1] / patch) * (image[2] / patch), config.width},
                                PublishedWeights())),
        patches_(Add<nn::Conv2d>(
            "patch_embeddings.projection", image[0], config.width,
            nn::Conv2dOptions{.size = {patch, patch}, .conv = {{.stride = {patch, patch}}}})),
        dropout_(Add<nn::Dropout>("dropout", config.dropout)) {}

 private:
  Tensor Forward(const Tensor& images) const override {
    const int64_t batch = images.size(0);
    const int64_t width = first_.size(2);
    const Tensor patches =
        Reshape(Permute(patches_(images), {0, 2, 3, 1}), {batch, positions_.size(1) - 1, width});
    return dropout_(Concat({BroadcastTo(first_, {batch, 1, width}), patches}, 1) + positions_);
  }

  const Tensor& first_;
  const Tensor& positions_;
  const Module& patches_;
  const Module& dropout_;
};

class VitLayer : public Module {
 public:
  explicit VitLayer(const EncoderConfig& config)
      : attention_(Add<EncoderAttention>("attention.attention", config)),
        out_(Add<nn::Linear>("attention.output.dense", config.width, config.width)),
        up_(Add<nn::Linear>("intermediate.dense", config.width, config.hidden)),
        down_(Add<nn::Linear>("output.dense", config.hidden, config.width)),
        norm1_(Add<nn::LayerNorm>("layernorm_before", config.width, config.norm_epsilon)),
        norm2_(Add<nn::LayerNorm>("layernorm_after", config.width, config.norm_epsilon)),
        dropout_(Add<nn::Dropout>("dropout", config.dropout)),
        activation_(config.activation) {}

 private:
  Tensor Forward(const Tensor& input) const override {
    const Tensor x = input + dropout_(out_(attention_(norm1_(input))));
    return x + dropout_(down_(activation_(up_(norm2_(x)))));
  }

  const Module& attention_;
  const Module& out_;
  const Module& up_;
  const Module& down_;
  const Module& norm1_;
  const Module& norm2_;
  const Module& dropout_;
  Activation activation_;
};

class Vit : public Module {
 public:
  Vit(const EncoderConfig& config, const Shape& image, int64_t patch, int64_t classes) {
    layers_.push_back(&Add<VitEmbeddings>("vit.embeddings", config, image, patch));
    for (int64_t i = 0; i < config.layers; ++i)
      layers_.push_back(&Add<VitLayer>(absl::StrCat("vit.encoder.layer.", i), config));
    norm_ = &Add<nn::LayerNorm>("vit.layernorm", config.width, config.norm_epsilon);
    head_ =
        &Add<nn::Linear>("classifier", config.width, classes, PublishedWeights(), /*bias=*/true);
  }

 private:
  Tensor Forward(const Tensor& images) const override {
    Tensor x = images;
    for (const Module* layer : layers_) x = (*layer)(x);
    return (*head_)((*norm_)(FirstTokens(x)));
  }

  std::vector<const Module*> layers_;
  const Module* norm_;
  const Module* head_;
};

std::unique_ptr<Module> BuildVit(const Settings& config, const Adjustments& adjustments,
                                 const TensorType& input) {
  const int64_t size = config.Size("image_size", 224, 10'000);
  const Shape image = {config.Size("num_channels", 3), size, size};
  if (input.shape != image) {
    throw BadInput("this vit takes images of ", ToString(image), ", but samples have the shape ",
                   ToString(input.shape));
  }
  return std::make_unique<Vit>(EncoderConfig(config, adjustments, /*dropout=*/0), image,
                               config.Size("patch_size", 16, size), adjustments.classes);
}

constexpr std::pair<std::string_view, std::string_view> kVitRenamings[] = {
    {"encoder.layer.", "layers."},
    {"attention.query", "q_proj"},
    {"attention.key", "k_proj"},
    {"attention.value", "v_proj"},
    {"attention.output.dense", "attention.o_proj"},
    {"intermediate.dense", "mlp.fc1"},
    {"output.dense", "mlp.fc2"}};

}  // namespace

const Family kVitFamily = {.model_type = "vit",
                           .backbone = "vit",
                           .classifier_class = "ViTForImageClassification",
                           .classifier = "classifier",
                           .build = BuildVit,
                           .renamings = kVitRenamings};

}  // namespace lockstep
