#pragma once

#include <string>

#include "engine/nn/module.h"

// A module's variables. The first three throw kBadInput if it has no values yet.
namespace lockstep {

// In the order of PyTorch's parameters().
Tensors Parameters(Module& module);
// Its parameters and buffers, by their dotted paths. They share its memory.
NamedTensors Weights(Module& module);

// As safetensors. The file appears whole or not at all, over any of that name.
void SaveWeights(Module& module, const std::string& path);
// Writes into the values that the module has, and makes the others on the current device. Throws
// kBadInput, and changes nothing, unless the file has exactly the module's names and shapes.
void LoadWeights(Module& module, const std::string& path);

}  // namespace lockstep
