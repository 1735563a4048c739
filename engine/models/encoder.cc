#include "engine/models/encoder.h"

#include "engine/models/token_model.h"

namespace lockstep {

EncoderConfig::EncoderConfig(const Settings& config, const Adjustments& adjustments, double dropout)
    : layers(config.Size("num_hidden_layers", 12, kMostLayers)),
      heads(config.Size("num_attention_heads", 12)),
      width(config.Size("hidden_size", 768, kWidest)),
      hidden(config.Size("intermediate_size", 3072)),
      norm_epsilon(config.Positive("layer_norm_eps", 1e-12)),
      dropout(adjustments.Dropout(config, "hidden_dropout_prob", dropout)),
      attention_dropout(adjustments.Dropout(config, "attention_probs_dropout_prob", dropout)),
      qkv_bias(config.Flag("qkv_bias", true)),
      activation(ActivationNamed(config.Text("hidden_act", "gelu"))) {
  CheckHeads(width, heads);
}

EncoderAttention::EncoderAttention(const EncoderConfig& config)
    : heads_(config.heads), dropout_(config.attention_dropout) {
  for (const char* name : {"query", "key", "value"})
    projections_.push_back(&Add<nn::Linear>(name, config.width, config.width, config.qkv_bias));
}

Tensor EncoderAttention::Forward(const Tensor& x) const {
  Tensors qkv;
  for (const Module* projection : projections_) qkv.push_back(SplitHeads((*projection)(x), heads_));
  return MergeHeads(Attend(qkv[0], qkv[1], qkv[2], /*causal=*/false, training() ? dropout_ : 0));
}

}  // namespace lockstep
