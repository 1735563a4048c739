// Touvron et al.'s Llama, with the names and layouts of Hugging Face's LlamaForCausalLM. Qwen2
// differs from it by biases, and Qwen3 by a norm of each head's query and key.
#include <algorithm>
#include <numbers>

#include "engine/data/batch.h"
#include "engine/models/family.h"
#include "engine/models/models.h"
#include "engine/models/token_model.h"
#include "engine/nn/layers.h"
#include "engine/ops/ops.h"
#include "engine/tensor/scoped.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

int64_t HeadSize(const LlamaConfig& config) {
  return config.head_size.value_or(config.width / config.heads);
}

Tensor Frequencies(const LlamaConfig& config) {
  const int64_t size = HeadSize(config);
  const Tensor plain =
      1 / Pow(config.rope_theta, Iota(DType::kF32, size / 2) * 2 / static_cast<double>(size));
  const auto [factor, context, low, high] = config.rope_scaling;
  if (context == 0) return factor == 1 ? plain : plain / factor;
  const Tensor turns = plain * (context / (2 * std::numbers::pi));
  const Tensor kept = Minimum(Maximum((turns - low) / (high - low), 0), 1);
  return (1 - kept) * plain / factor + kept * plain;
}

// Su et al.'s rotary positions, which pair feature i of a head with feature i + size/2.
class Rotation {
 public:
  Rotation(int64_t length, const LlamaConfig& config) {
    const Tensor given = TokenInput(input_name::kPositions);
    const Tensor places = given.defined()
                              ? Reshape(Cast(given, DType::kF32), {given.size(0), length, 1, 1})
                              : Reshape(Iota(DType::kF32, length), {length, 1, 1});
    const Tensor angles = places * Frequencies(config);
    cos_ = Cos(angles);
    sin_ = Sin(angles);
  }

  // x is [batch, length, heads, size].
  Tensor operator()(const Tensor& x) const {
    const Tensors halves = Split(x, -1, {x.size(-1) / 2, x.size(-1) / 2});
    return Concat({halves[0] * cos_ - halves[1] * sin_, halves[1] * cos_ + halves[0] * sin_}, -1);
  }

 private:
  Tensor cos_;
  Tensor sin_;
};

// That of the pass under way, which all layers share.
thread_local const Rotation* current_rotation = nullptr;

class GroupedAttention : public Module {
 public:
  explicit GroupedAttention(const LlamaConfig& config)
      : config_(config),
        size_(HeadSize(config)),
        query_(AddProjection("q_proj", config.heads)),
        key_(AddProjection("k_proj", config.kv_heads)),
        value_(AddProjection("v_proj", config.kv_heads)),
        out_(Add<nn::Linear>("o_proj", config.heads * size_, config.width, PublishedWeights(),
                             config.out_bias)) {
    if (!config.head_norms) return;
    query_norm_ = &Add<nn::RmsNorm>("q_norm", size_, config.norm_epsilon);
    key_norm_ = &Add<nn::RmsNorm>("k_norm", size_, config.norm_epsilon);
  }

 private:
  const Module& AddProjection(std::string name, int64_t heads) {
    return Add<nn::Linear>(std::move(name), config_.width, heads * size_, PublishedWeights(),
                           config_.qkv_bias);
  }

  Tensor Heads(const Tensor& x, const Module* norm = nullptr) const {
    const Tensor heads = Reshape(x, {x.size(0), x.size(1), x.size(2) / size_, size_});
    return norm != nullptr ? (*norm)(heads) : heads;
  }

  // Consecutive query heads share a key and a value.
  Tensor ForEachQuery(const Tensor& x) const {
    if (config_.kv_heads == config_.heads) return x;
    Shape shape = {x.size(0), x.size(1), config_.kv_heads, 1, size_};
    const Tensor single = Reshape(x, shape);
    shape[3] = config_.heads / config_.kv_heads;
    return Reshape(BroadcastTo(single, shape), {x.size(0), x.size(1), config_.heads, size_});
  }

  Tensor Forward(const Tensor& x) const override {
    const Rotation& rotate = *current_rotation;
    const Tensor q = Transpose(rotate(Heads(query_(x), query_norm_)), 1, 2);
    const Tensor k = Transpose(ForEachQuery(rotate(Heads(key_(x), key_norm_))), 1, 2);
    const Tensor v = Transpose(ForEachQuery(Heads(value_(x))), 1, 2);
    return out_(MergeHeads(Attend(q, k, v, /*causal=*/true, training() ? config_.dropout : 0)));
  }

  LlamaConfig config_;
  int64_t size_;
  const Module& query_;
  const Module& key_;
  const Module& value_;
  const Module& out_;
  const Module* query_norm_ = nullptr;
  const Module* key_norm_ = nullptr;
};

class LlamaLayer : public Module {
 public:
  explicit LlamaLayer(const LlamaConfig& config)
      : attention_(Add<GroupedAttention>("self_attn", config)),
        gate_(Add<nn::Linear>("mlp.gate_proj", config.width, config.hidden, PublishedWeights(),
                              config.mlp_bias)),
        up_(Add<nn::Linear>("mlp.up_proj", config.width, config.hidden, PublishedWeights(),
                            config.mlp_bias)),
        down_(Add<nn::Linear>("mlp.down_proj", config.hidden, config.width, PublishedWeights(),
                              config.mlp_bias)),
        norm1_(Add<nn::RmsNorm>("input_layernorm", config.width, config.norm_epsilon)),
        norm2_(Add<nn::RmsNorm>("post_attention_layernorm", config.width, config.norm_epsilon)) {}

 private:
  Tensor Forward(const Tensor& input) const override {
    const Tensor x = input + attention_(norm1_(input));
    const Tensor normal = norm2_(x);
    const Tensor gate = gate_(normal);
    const Tensor up = up_(normal);
    return x + down_(Silu(gate) * up);
  }

  const Module& attention_;
  const Module& gate_;
  const Module& up_;
  const Module& down_;
  const Module& norm1_;
  const Module& norm2_;
};

class Llama : public TokenModel {
 public:
  explicit Llama(const LlamaConfig& config)
      : config_(config),
        tokens_(Add<nn::Embedding>("model.embed_tokens", config.vocab, config.width,
                                   PublishedWeights(), config.padding_token)) {
    for (int64_t i = 0; i < config.layers; ++i)
      layers_.push_back(&Add<LlamaLayer>(absl::StrCat("model.layers.", i), config));
    layers_.push_back(&Add<nn::RmsNorm>("model.norm", config.width, config.norm_epsilon));
    if (config.classes > 0) {
      head_ = &Add<nn::Linear>("score", config.width, config.classes, PublishedWeights());
    } else if (!config.tie_embeddings) {
      head_ = &Add<nn::Linear>("lm_head", config.width, config.vocab, PublishedWeights());
    }
  }

 private:
  Tensor Forward(const Tensor& ids) const override {
    Tensor x = tokens_(ids);
    const Rotation rotation(ids.size(1), config_);
    const Scoped<const Rotation*> in_use(current_rotation, &rotation);
    for (const Module* layer : layers_) x = (*layer)(x);
    x = config_.classes > 0 ? LastTokens(x) : PredictedTokens(x);
    return head_ != nullptr ? (*head_)(x) : Matmul(x, Transpose(tokens_.weight()));
  }

  LlamaConfig config_;
  const nn::Embedding& tokens_;
  std::vector<const Module*> layers_;
  const Module* head_ = nullptr;
};

// transformers 5 has them all under rope_parameters. Before that the base was at the top.
void ReadRope(const Settings& config, LlamaConfig& llama) {
  const Settings rope =
      config.Section(config.Has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  llama.rope_theta = rope.Positive(
      "rope_theta", config.Section("rope_parameters")
                        .Positive("rope_theta", config.Positive("rope_theta", 10000)));
  config.Require("rope_interleaved", "false");
  for (const Settings* place : {&config, &rope}) place->Require("partial_rotary_factor", "1");
  std::vector<std::string> known = {"rope_type", "type", "rope_theta", "partial_rotary_factor"};
  const auto read = [&](const char* key) { return rope.Positive(known.emplace_back(key), 0); };
  const std::string type_key = rope.Has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.Text(type_key, "default");
  if (type == "linear") {
    llama.rope_scaling = {read("factor")};
  } else if (type == "llama3") {
    llama.rope_scaling = {read("factor"), read("original_max_position_embeddings"),
                          read("low_freq_factor"), read("high_freq_factor")};
    if (llama.rope_scaling.high_frequency_factor <= llama.rope_scaling.low_frequency_factor)
      throw rope.Unsupported("high_freq_factor", ": it must be above low_freq_factor");
  } else if (type != "default") {
    throw rope.Unsupported(type_key, ". It has default, linear and llama3");
  }
  for (const std::string& key : rope.Keys()) {
    if (rope.Has(key) && std::ranges::count(known, key) == 0) throw rope.Unsupported(key);
  }
}

std::unique_ptr<Module> BuildPublishedLlama(const Settings& config, const Adjustments& adjustments,
                                            const TensorType& input) {
  config.Require("hidden_act", R"("silu")");
  config.Require("use_sliding_window", "false");
  for (const std::string& layer : config.Texts("layer_types")) {
    if (layer != "full_attention") throw config.Unsupported("layer_types");
  }
  const std::string type = config.Text("model_type", "");
  const bool attention_bias = type != "qwen2" && config.Flag("attention_bias", false);
  const int64_t heads = config.Size("num_attention_heads", 0, kMostLayers);
  LlamaConfig llama = {.vocab = config.Size("vocab_size", 0),
                       .context = config.Size("max_position_embeddings", 0),
                       .layers = config.Size("num_hidden_layers", 0, kMostLayers),
                       .heads = heads,
                       .width = config.Size("hidden_size", 0, kWidest),
                       .kv_heads = config.Size("num_key_value_heads", heads),
                       .hidden = config.Size("intermediate_size", 0),
                       .tie_embeddings = config.Flag("tie_word_embeddings", false),
                       .dropout = adjustments.Dropout(config, "attention_dropout", 0),
                       .norm_epsilon = config.Positive("rms_norm_eps", 1e-6),
                       .qkv_bias = attention_bias || type == "qwen2",
                       .out_bias = attention_bias,
                       .mlp_bias = type == "llama" && config.Flag("mlp_bias", false),
                       .head_norms = type == "qwen3",
                       .classes = adjustments.classes};
  if (config.Has("head_dim") || type == "qwen3")
    llama.head_size = config.Size("head_dim", 128, kWidest);
  llama.padding_token = config.Index("pad_token_id", llama.vocab);
  ReadRope(config, llama);
  return BuildModel(llama, input);
}

}  // namespace

const Family kLlamaFamily = {"llama",
                             "model",
                             "LlamaForCausalLM",
                             "LlamaForSequenceClassification",
                             "score",
                             "max_position_embeddings",
                             BuildPublishedLlama};
const Family kQwen2Family = {"qwen2",
                             "model",
                             "Qwen2ForCausalLM",
                             "Qwen2ForSequenceClassification",
                             "score",
                             "max_position_embeddings",
                             BuildPublishedLlama};
const Family kQwen3Family = {"qwen3",
                             "model",
                             "Qwen3ForCausalLM",
                             "Qwen3ForSequenceClassification",
                             "score",
                             "max_position_embeddings",
                             BuildPublishedLlama};

std::unique_ptr<Module> BuildModel(const LlamaConfig& config, const TensorType& input) {
  if (config.heads < 1 ||
      (config.head_size ? *config.head_size % 2 : config.width % (2 * config.heads)) != 0) {
    throw BadInput("a width of ", config.width, " does not divide into ", config.heads,
                   " heads of an even size, which rotary positions need");
  }
  if (config.kv_heads < 1 || config.heads % config.kv_heads != 0)
    throw BadInput(config.heads, " heads do not divide among ", config.kv_heads, " kv_heads");
  CheckTokenRows("llama", config.context, input);
  return std::make_unique<Llama>(config);
}

}  // namespace lockstep
