// Devlin et al.'s BERT, with the names of Hugging Face's BertForSequenceClassification.
#include "engine/data/batch.h"
#include "engine/models/encoder.h"
#include "engine/models/token_model.h"
#include "engine/ops/ops.h"

namespace lockstep {
namespace {

class BertEmbeddings : public Module {
 public:
  BertEmbeddings(const Settings& settings, const EncoderConfig& config)
      : words_(AddWords(settings, config)),
        positions_(
            AddTable("position_embeddings", settings.Size("max_position_embeddings", 512), config)),
        types_(AddTable("token_type_embeddings", settings.Size("type_vocab_size", 2), config)),
        norm_(Add<nn::LayerNorm>("LayerNorm", config.width, config.norm_epsilon)),
        dropout_(Add<nn::Dropout>("dropout", config.dropout)) {}

 private:
  const nn::Embedding& AddTable(std::string name, int64_t rows, const EncoderConfig& config) {
    return Add<nn::Embedding>(std::move(name), rows, config.width, PublishedWeights());
  }

  const nn::Embedding& AddWords(const Settings& settings, const EncoderConfig& config) {
    const int64_t vocab = settings.Size("vocab_size", 30522);
    return Add<nn::Embedding>("word_embeddings", vocab, config.width, PublishedWeights(),
                              settings.Index("pad_token_id", vocab).value_or(0));
  }

  // The first rows, unless the data says which.
  static Tensor Rows(const nn::Embedding& table, const char* input, int64_t count) {
    const Tensor given = TokenInput(input);
    return given.defined() ? table(given) : Slice(table.weight(), 0, 0, count);
  }

  Tensor Forward(const Tensor& ids) const override {
    Tensor x = words_(ids);
    x = x + Rows(types_, input_name::kTypes, 1);
    return dropout_(norm_(x + Rows(positions_, input_name::kPositions, ids.size(1))));
  }

  const nn::Embedding& words_;
  const nn::Embedding& positions_;
  const nn::Embedding& types_;
  const Module& norm_;
  const Module& dropout_;
};

class BertLayer : public Module {
 public:
  explicit BertLayer(const EncoderConfig& config)
      : attention_(Add<EncoderAttention>("attention.self", config)),
        out_(Add<nn::Linear>("attention.output.dense", config.width, config.width)),
        norm1_(Add<nn::LayerNorm>("attention.output.LayerNorm", config.width, config.norm_epsilon)),
        up_(Add<nn::Linear>("intermediate.dense", config.width, config.hidden)),
        down_(Add<nn::Linear>("output.dense", config.hidden, config.width)),
        norm2_(Add<nn::LayerNorm>("output.LayerNorm", config.width, config.norm_epsilon)),
        dropout_(Add<nn::Dropout>("dropout", config.dropout)),
        activation_(config.activation) {}

 private:
  Tensor Forward(const Tensor& input) const override {
    const Tensor x = norm1_(input + dropout_(out_(attention_(input))));
    return norm2_(x + dropout_(down_(activation_(up_(x)))));
  }

  const Module& attention_;
  const Module& out_;
  const Module& norm1_;
  const Module& up_;
  const Module& down_;
  const Module& norm2_;
  const Module& dropout_;
  Activation activation_;
};

class Bert : public TokenModel {
 public:
  Bert(const Settings& settings, const Adjustments& adjustments) {
    const EncoderConfig config(settings, adjustments, /*dropout=*/0.1);
    layers_.push_back(&Add<BertEmbeddings>("bert.embeddings", settings, config));
    for (int64_t i = 0; i < config.layers; ++i)
      layers_.push_back(&Add<BertLayer>(absl::StrCat("bert.encoder.layer.", i), config));
    pooler_ = &Add<nn::Linear>("bert.pooler.dense", config.width, config.width, PublishedWeights(),
                               /*bias=*/true);
    dropout_ = &Add<nn::Dropout>(
        "dropout", adjustments.Dropout(settings, "classifier_dropout", config.dropout));
    head_ = &Add<nn::Linear>("classifier", config.width, adjustments.classes, PublishedWeights(),
                             /*bias=*/true);
  }

 private:
  Tensor Forward(const Tensor& ids) const override {
    Tensor x = ids;
    for (const Module* layer : layers_) x = (*layer)(x);
    return (*head_)((*dropout_)(Tanh((*pooler_)(FirstTokens(x)))));
  }

  std::vector<const Module*> layers_;
  const Module* pooler_;
  const Module* dropout_;
  const Module* head_;
};

std::unique_ptr<Module> BuildBert(const Settings& config, const Adjustments& adjustments,
                                  const TensorType& input) {
  config.Require("position_embedding_type", R"("absolute")");
  config.Require("is_decoder", "false");
  CheckTokenRows("bert", config.Size("max_position_embeddings", 512), input);
  return std::make_unique<Bert>(config, adjustments);
}

}  // namespace

const Family kBertFamily = {
    "bert",   "bert", "", "BertForSequenceClassification", "classifier", "max_position_embeddings",
    BuildBert};

}  // namespace lockstep
