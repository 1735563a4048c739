// Touvron et al.'s Llama, with the names and layouts of Hugging Face's LlamaForCausalLM.
#include "engine/models/models.h"
#include "engine/nn/initializers.h"
#include "engine/nn/layers.h"
#include "engine/ops/ops.h"
#include "engine/tensor/scoped.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

Initializer LlamaWeights() { return nn::Normal(0.02); }

// Su et al.'s rotary positions, which pair feature i of a head with feature i + size/2.
class Rotation {
 public:
  Rotation(int64_t length, int64_t head_size, double theta) {
    const Tensor exponents = Iota(DType::kF32, head_size / 2) * 2 / static_cast<double>(head_size);
    const Tensor angles =
        Reshape(Iota(DType::kF32, length), {length, 1, 1}) * (1 / Pow(theta, exponents));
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
        size_(config.width / config.heads),
        query_(AddProjection("q_proj", config.width)),
        key_(AddProjection("k_proj", config.kv_heads * size_)),
        value_(AddProjection("v_proj", config.kv_heads * size_)),
        out_(AddProjection("o_proj", config.width)) {}

 private:
  const Module& AddProjection(std::string name, int64_t features) {
    return Add<nn::Linear>(std::move(name), config_.width, features, LlamaWeights());
  }

  Tensor Heads(const Tensor& x) const {
    return Reshape(x, {x.size(0), x.size(1), x.size(2) / size_, size_});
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
    const Tensor q = Transpose(rotate(Heads(query_(x))), 1, 2);
    const Tensor k = Transpose(ForEachQuery(rotate(Heads(key_(x)))), 1, 2);
    const Tensor v = Transpose(ForEachQuery(Heads(value_(x))), 1, 2);
    const Tensor y =
        Attention(q, k, v, {.causal = true, .dropout = training() ? config_.dropout : 0});
    return out_(Reshape(Transpose(y, 1, 2), x.shape()));
  }

  LlamaConfig config_;
  int64_t size_;
  const Module& query_;
  const Module& key_;
  const Module& value_;
  const Module& out_;
};

class LlamaLayer : public Module {
 public:
  explicit LlamaLayer(const LlamaConfig& config)
      : attention_(Add<GroupedAttention>("self_attn", config)),
        gate_(Add<nn::Linear>("mlp.gate_proj", config.width, config.hidden, LlamaWeights())),
        up_(Add<nn::Linear>("mlp.up_proj", config.width, config.hidden, LlamaWeights())),
        down_(Add<nn::Linear>("mlp.down_proj", config.hidden, config.width, LlamaWeights())),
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

class Llama : public Module {
 public:
  explicit Llama(const LlamaConfig& config)
      : config_(config),
        tokens_(
            Add<nn::Embedding>("model.embed_tokens", config.vocab, config.width, LlamaWeights())) {
    for (int64_t i = 0; i < config.layers; ++i)
      layers_.push_back(&Add<LlamaLayer>(absl::StrCat("model.layers.", i), config));
    layers_.push_back(&Add<nn::RmsNorm>("model.norm", config.width, config.norm_epsilon));
    if (!config.tie_embeddings)
      layers_.push_back(&Add<nn::Linear>("lm_head", config.width, config.vocab, LlamaWeights()));
  }

 private:
  Tensor Forward(const Tensor& ids) const override {
    Tensor x = tokens_(ids);
    const Rotation rotation(ids.size(1), config_.width / config_.heads, config_.rope_theta);
    const Scoped<const Rotation*> in_use(current_rotation, &rotation);
    for (const Module* layer : layers_) x = (*layer)(x);
    return config_.tie_embeddings ? Matmul(x, Transpose(tokens_.weight())) : x;
  }

  LlamaConfig config_;
  const nn::Embedding& tokens_;
  std::vector<const Module*> layers_;
};

}  // namespace

std::unique_ptr<Module> BuildModel(const LlamaConfig& config, const TensorType& input) {
  if (config.heads < 1 || config.width % (2 * config.heads) != 0) {
    throw BadInput("a width of ", config.width, " does not divide into ", config.heads,
                   " heads of an even size, which rotary positions need");
  }
  if (config.kv_heads < 1 || config.heads % config.kv_heads != 0)
    throw BadInput(config.heads, " heads do not divide among ", config.kv_heads, " kv_heads");
  CheckTokenRows("llama", config.context, input);
  return std::make_unique<Llama>(config);
}

}  // namespace lockstep
