#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/sharding/state_shards.h"
#include "engine/training/traced_model.h"
#include "proto/control.pb.h"

namespace lockstep {

enum class WeightNaming : uint8_t {
  kExact,
  // Also Hugging Face's GPT-2 files: with or without the `transformer.` prefix, with the tied
  // `lm_head.weight` beside or instead of the embedding, and with the attention masks.
  kGpt2,
};

// Checks a safetensors file against a model, and returns the name in the file of each tensor that
// it supplies. Only `num_batches_tracked` may be absent. Throws kBadInput, naming the tensors.
std::map<std::string, std::string> MatchWeights(const std::string& path,
                                                const std::vector<ModelTensor>& tensors,
                                                WeightNaming naming);

// The tensors that are always read from their files, and the state without them.
std::set<std::string> BaseOf(const proto::Work& work);
std::map<std::string, StateShards> WithoutBase(std::map<std::string, StateShards> state,
                                               const proto::Work& work);

}  // namespace lockstep
