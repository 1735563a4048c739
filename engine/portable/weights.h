#pragma once

#include <string>

#include "engine/nn/module.h"

// Tensors with data, to and from safetensors files.
namespace lockstep {

// The file appears whole or not at all, over any of that name.
void SaveTensors(const NamedTensors& tensors, const std::string& path);

// On the current device. Types that a Tensor lacks become f32, or i64. Throws kBadInput.
NamedTensors LoadTensors(const std::string& path);

}  // namespace lockstep
