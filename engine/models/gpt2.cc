// Radford et al.'s GPT-2, with the names and layouts of Hugging Face's GPT2LMHeadModel.
#include <cmath>

#include "engine/data/batch.h"
#include "engine/models/family.h"
#include "engine/models/models.h"
#include "engine/models/token_model.h"
#include "engine/nn/initializers.h"
#include "engine/nn/layers.h"
#include "engine/ops/ops.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

constexpr double kGpt2Deviation = 0.02;

// A linear layer whose weight is [in, out].
class Projection : public nn::Adaptable {
 public:
  Projection(int64_t in, int64_t out, double deviation = kGpt2Deviation)
      : Adaptable(in, out),
        weight_(AddParameter("weight", {in, out}, nn::Normal(deviation))),
        bias_(AddParameter("bias", {out}, nn::Constant(0))) {}

 private:
  Tensor Project(const Tensor& x) const override { return Affine(x, weight_, bias_); }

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
    for (Tensor& part : qkv) part = SplitHeads(part, config_.heads);
    const double dropout = training() ? config_.attention_dropout.value_or(config_.dropout) : 0;
    return out_(MergeHeads(Attend(qkv[0], qkv[1], qkv[2], /*causal=*/true, dropout)));
  }

  Gpt2Config config_;
  const Module& qkv_;
  const Module& out_;
};

class TransformerBlock : public Module {
 public:
  explicit TransformerBlock(const Gpt2Config& config)
      : norm1_(Add<nn::LayerNorm>("ln_1", config.width, config.norm_epsilon)),
        attention_(Add<SelfAttention>("attn", config)),
        norm2_(Add<nn::LayerNorm>("ln_2", config.width, config.norm_epsilon)),
        up_(Add<Projection>("mlp.c_fc", config.width, config.hidden.value_or(4 * config.width))),
        down_(Add<Projection>("mlp.c_proj", config.hidden.value_or(4 * config.width), config.width,
                              ResidualDeviation(config))),
        dropout_(Add<nn::Dropout>("dropout", config.dropout)),
        activation_(ActivationNamed(config.activation)) {}

 private:
  Tensor Forward(const Tensor& input) const override {
    const Tensor x = input + dropout_(attention_(norm1_(input)));
    return x + dropout_(down_(activation_(up_(norm2_(x)))));
  }

  const Module& norm1_;
  const Module& attention_;
  const Module& norm2_;
  const Module& up_;
  const Module& down_;
  const Module& dropout_;
  Activation activation_;
};

class Gpt2 : public TokenModel {
 public:
  explicit Gpt2(const Gpt2Config& config)
      : tokens_(Add<nn::Embedding>("transformer.wte", config.vocab, config.width,
                                   nn::Normal(kGpt2Deviation))),
        positions_(Add<nn::Embedding>("transformer.wpe", config.context, config.width,
                                      nn::Normal(kGpt2Deviation))),
        dropout_(Add<nn::Dropout>("transformer.drop",
                                  config.embedding_dropout.value_or(config.dropout))) {
    for (int64_t i = 0; i < config.layers; ++i) {
      layers_.push_back(&Add<TransformerBlock>(absl::StrCat("transformer.h.", i), config));
    }
    layers_.push_back(&Add<nn::LayerNorm>("transformer.ln_f", config.width, config.norm_epsilon));
    if (config.classes > 0)
      score_ = &Add<nn::Linear>("score", config.width, config.classes, PublishedWeights());
  }

 private:
  Tensor Forward(const Tensor& ids) const override {
    const Tensor places = TokenInput(input_name::kPositions);
    const Tensor words = tokens_(ids);
    Tensor x = dropout_(words + (places.defined() ? positions_(places)
                                                  : Slice(positions_.weight(), 0, 0, ids.size(1))));
    for (const Module* layer : layers_) x = (*layer)(x);
    if (score_ != nullptr) return (*score_)(LastTokens(x));
    return Matmul(PredictedTokens(x), Transpose(tokens_.weight()));
  }

  const nn::Embedding& tokens_;
  const nn::Embedding& positions_;
  const Module& dropout_;
  std::vector<const Module*> layers_;
  const Module* score_ = nullptr;
};

std::unique_ptr<Module> BuildPublishedGpt2(const Settings& config, const Adjustments& adjustments,
                                           const TensorType& input) {
  config.Require("scale_attn_weights", "true");
  config.Require("scale_attn_by_inverse_layer_idx", "false");
  config.Require("tie_word_embeddings", "true");
  const int64_t width = config.Size("n_embd", 768, kWidest);
  return BuildModel(Gpt2Config{.vocab = config.Size("vocab_size", 50257),
                               .context = config.Size("n_positions", 1024),
                               .layers = config.Size("n_layer", 12, kMostLayers),
                               .heads = config.Size("n_head", 12),
                               .width = width,
                               .dropout = adjustments.Dropout(config, "resid_pdrop", 0.1),
                               .embedding_dropout = adjustments.Dropout(config, "embd_pdrop", 0.1),
                               .attention_dropout = adjustments.Dropout(config, "attn_pdrop", 0.1),
                               .hidden = config.Size("n_inner", 4 * width),
                               .activation = config.Text("activation_function", "gelu_new"),
                               .norm_epsilon = config.Positive("layer_norm_epsilon", 1e-5),
                               .classes = adjustments.classes},
                    input);
}

}  // namespace

const Family kGpt2Family = {
    "gpt2",  "transformer", "GPT2LMHeadModel", "GPT2ForSequenceClassification",
    "score", "n_positions", BuildPublishedGpt2};

std::unique_ptr<Module> BuildModel(const Gpt2Config& config, const TensorType& input) {
  CheckHeads(config.width, config.heads);
  CheckTokenRows("gpt2", config.context, input);
  return std::make_unique<Gpt2>(config);
}

}  // namespace lockstep
