#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "engine/formats/safetensors.h"

namespace lockstep {

class Module;

std::vector<NamedTensorType> TensorsOf(Module& model);
// Gives each of its variables data on the current device.
void LoadVariables(Module& model, const TensorSource& source);

struct Sampling {
  double temperature = 0;  // 0 takes the likeliest token.
  double top_p = 1;        // Only the likeliest tokens that make up this much are drawn from.
  uint64_t seed = 0;
};

// Has a language model go on from the prompt, a token at a time, for as long as `wants_more` says.
void Generate(Module& model, const std::vector<int32_t>& prompt, const Sampling& sampling,
              const std::function<bool(int32_t token)>& wants_more);

}  // namespace lockstep
