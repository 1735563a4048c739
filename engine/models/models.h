#pragma once

#include <memory>
#include <string_view>

#include "engine/models/model_config.h"
#include "engine/nn/module.h"

namespace lockstep {

// Each builds its model for samples of the type `input`, which has no batch dimension, and throws
// kBadInput if the model cannot take them.
std::unique_ptr<Module> BuildModel(const SequentialConfig& config, const TensorType& input);
std::unique_ptr<Module> BuildModel(const ResNetConfig& config, const TensorType& input);
std::unique_ptr<Module> BuildModel(const Gpt2Config& config, const TensorType& input);
std::unique_ptr<Module> BuildModel(const LlamaConfig& config, const TensorType& input);
inline std::unique_ptr<Module> BuildModel(const ModelBuilder& build, const TensorType& input) {
  return build(input);
}

inline std::unique_ptr<Module> BuildModel(const ModelConfig& config, const TensorType& input) {
  return std::visit([&](const auto& chosen) { return BuildModel(chosen, input); }, config);
}

}  // namespace lockstep
