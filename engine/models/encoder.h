#pragma once

#include <vector>

#include "engine/models/family.h"
#include "engine/nn/layers.h"

// What the configs and the layers of BERT and ViT have in common.
namespace lockstep {

struct EncoderConfig {
  // `dropout` is the family's default.
  EncoderConfig(const Settings& config, const Adjustments& adjustments, double dropout);

  int64_t layers;
  int64_t heads;
  int64_t width;
  int64_t hidden;
  double norm_epsilon;
  double dropout;
  double attention_dropout;
  bool qkv_bias;
  Activation activation;
};

// Every position sees every other. The layer that mixes its heads is the caller's.
class EncoderAttention : public Module {
 public:
  explicit EncoderAttention(const EncoderConfig& config);

 private:
  Tensor Forward(const Tensor& x) const override;

  int64_t heads_;
  double dropout_;
  std::vector<const Module*> projections_;
};

}  // namespace lockstep
