// Radford et al.'s GPT-2, with the names and layouts of Hugging Face's GPT2LMHeadModel.
#include <cmath>

#include "engine/models/models.h"
#include "engine/nn/initializers.h"
#include "engine/nn/layers.h"
#include "engine/ops/ops.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

constexpr double kGpt2Deviation = 0.02;

// A linear layer whose weight is [in, out].
class Projection : public Module {
 public:
  Projection(int64_t in, int64_t out, double deviation = kGpt2Deviation)
      : weight_(AddParameter("weight", {in, out}, nn::Normal(deviation))),
        bias_(AddParameter("bias", {out}, nn::Constant(0))) {}

 private:
  Tensor Forward(const Tensor& x) const override { return Affine(x, weight_, bias_); }

  const Tensor& weight_;
  const Tensor& bias_;
};

// Smaller, so that the residual stream's variance does not grow with depth.
double ResidualDeviation(const Gpt2Config& config) {
  return kGpt2Deviation / std::sqrt(2 * static_cast<double>(config.layers));
}

class SelfAttention : public Module {
 public:
  explicit SelfAttention(const Gpt2Config& config)
      : config_(config),
        qkv_(Add<Projection>("c_attn", config.width, 3 * config.width)),
        out_(Add<Projection>("c_proj", config.width, config.width, ResidualDeviation(config))) {}

 private:
  Tensor Forward(const Tensor& x) const override {
    const int64_t width = config_.width;
    Tensors qkv = Split(qkv_(x), -1, {width, width, width});
    for (Tensor& part : qkv) {
      part = Transpose(Reshape(part, {x.size(0), x.size(1), config_.heads, width / config_.heads}),
                       1, 2);
    }
    const Tensor y = Attention(qkv[0], qkv[1], qkv[2],
                               {.causal = true, .dropout = training() ? config_.dropout : 0});
    return out_(Reshape(Transpose(y, 1, 2), x.shape()));
  }

  Gpt2Config config_;
  const Module& qkv_;
  const Module& out_;
};

class TransformerBlock : public Module {
 public:
  explicit TransformerBlock(const Gpt2Config& config)
      : norm1_(Add<nn::LayerNorm>("ln_1", config.width)),
        attention_(Add<SelfAttention>("attn", config)),
        norm2_(Add<nn::LayerNorm>("ln_2", config.width)),
        up_(Add<Projection>("mlp.c_fc", config.width, 4 * config.width)),
        down_(Add<Projection>("mlp.c_proj", 4 * config.width, config.width,
                              ResidualDeviation(config))),
        dropout_(Add<nn::Dropout>("dropout", config.dropout)) {}

 private:
  Tensor Forward(const Tensor& input) const override {
    const Tensor x = input + dropout_(attention_(norm1_(input)));
    return x + dropout_(down_(GeluTanh(up_(norm2_(x)))));
  }

  const Module& norm1_;
  const Module& attention_;
  const Module& norm2_;
  const Module& up_;
  const Module& down_;
  const Module& dropout_;
};

class Gpt2 : public Module {
 public:
  explicit Gpt2(const Gpt2Config& config)
      : tokens_(Add<nn::Embedding>("transformer.wte", config.vocab, config.width,
                                   nn::Normal(kGpt2Deviation))),
        positions_(Add<nn::Embedding>("transformer.wpe", config.context, config.width,
                                      nn::Normal(kGpt2Deviation))),
        dropout_(Add<nn::Dropout>("transformer.drop", config.dropout)) {
    for (int64_t i = 0; i < config.layers; ++i) {
      layers_.push_back(&Add<TransformerBlock>(absl::StrCat("transformer.h.", i), config));
    }
    layers_.push_back(&Add<nn::LayerNorm>("transformer.ln_f", config.width));
  }

 private:
  Tensor Forward(const Tensor& ids) const override {
    Tensor x = dropout_(tokens_(ids) + Slice(positions_.weight(), 0, 0, ids.size(1)));
    for (const Module* layer : layers_) x = (*layer)(x);
    return Matmul(x, Transpose(tokens_.weight()));
  }

  const nn::Embedding& tokens_;
  const nn::Embedding& positions_;
  const Module& dropout_;
  std::vector<const Module*> layers_;
};

}  // namespace

std::unique_ptr<Module> BuildModel(const Gpt2Config& config, const TensorType& input) {
  if (config.heads < 1 || config.width % config.heads != 0) {
    throw BadInput("a width of ", config.width, " does not divide into ", config.heads, " heads");
  }
  CheckTokenRows("gpt2", config.context, input);
  return std::make_unique<Gpt2>(config);
}

}  // namespace lockstep
