#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace lockstep {

class Module;
struct TensorType;

using Size2d = std::array<int64_t, 2>;  // Height and width.

namespace layer {

struct Linear {
  int64_t features = 0;
  bool bias = true;
};
struct Conv2d {
  int64_t channels = 0;
  Size2d kernel = {};
  Size2d stride = {1, 1};
  Size2d padding = {};
  int64_t groups = 1;
  bool bias = true;
};
struct Pool {
  Size2d kernel = {};
  Size2d stride = {};
  Size2d padding = {};
};
struct MaxPool : Pool {};
struct AvgPool : Pool {};
struct BatchNorm {};
struct LayerNorm {};  // Over the last dimension.
struct Dropout {
  double p = 0.5;
};
struct Relu {};
struct Gelu {};
struct Silu {};
struct Tanh {};
struct Sigmoid {};
struct Flatten {};

using Any = std::variant<Linear, Conv2d, MaxPool, AvgPool, BatchNorm, LayerNorm, Dropout, Relu,
                         Gelu, Silu, Tanh, Sigmoid, Flatten>;

}  // namespace layer

struct SequentialConfig {
  std::vector<layer::Any> layers;
  // Optional: where each layer was written, such as "job.yaml:7:5", to start its errors with.
  std::vector<std::string> origins;
};

struct ResNetConfig {
  int depth = 18;  // 18, 34 or 50.
  int64_t classes = 1000;
  bool small_stem = false;  // 3×3 with no pooling, for small images.
};

struct Gpt2Config {
  int64_t vocab = 0;
  int64_t context = 0;
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t width = 0;
  double dropout = 0;

  // What a published model may add.
  std::optional<double> embedding_dropout;  // By default, these two are `dropout`.
  std::optional<double> attention_dropout;
  std::optional<int64_t> hidden;  // By default, four times the width.
  std::string activation = "gelu_new";
  double norm_epsilon = 1e-5;
  int64_t classes = 0;  // If not 0, it classifies a row by its last token.
};

// Stretches rotary positions to a longer context. With an `original_context` it is Llama 3's kind,
// which leaves the waves that are short against that context as they are.
struct RopeScaling {
  double factor = 1;
  double original_context = 0;
  double low_frequency_factor = 0;
  double high_frequency_factor = 0;
};

struct LlamaConfig {
  int64_t vocab = 0;
  int64_t context = 0;
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t width = 0;
  int64_t kv_heads = 0;
  int64_t hidden = 0;
  double rope_theta = 10000;
  bool tie_embeddings = false;
  double dropout = 0;  // Of the attention weights.
  double norm_epsilon = 1e-6;

  // What a published model may add.
  std::optional<int64_t> head_size;  // By default, the width over the heads.
  std::optional<int64_t> padding_token;
  RopeScaling rope_scaling;
  bool qkv_bias = false;
  bool out_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;  // Each head's query and key is normalized.
  int64_t classes = 0;      // As Gpt2Config's.
};

// A model that something else describes.
using ModelBuilder = std::function<std::unique_ptr<Module>(const TensorType& input)>;

using ModelConfig =
    std::variant<SequentialConfig, ResNetConfig, Gpt2Config, LlamaConfig, ModelBuilder>;

}  // namespace lockstep
