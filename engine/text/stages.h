#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "kernels/base/error.h"

// The stages of a tokenizer, each made from its section of tokenizer.json. Internal to this folder.
namespace lockstep::tokenizing {

// Where a text lies in what the user gave.
enum class Place : uint8_t {
  kStart,
  kAfterAddedToken,
  kInside,  // The text was cut here only to share the work.
};

using Normalizer = std::function<std::string(std::string_view text, Place place)>;
Normalizer MakeNormalizer(const nlohmann::json& spec);

// Cuts words further. `place` is that of the first.
using Words = std::vector<std::string>;
using PreTokenizer = std::function<Words(Words words, Place place)>;
PreTokenizer MakePreTokenizer(const nlohmann::json& spec);
// The bytes that a byte-level token stands for.
std::string BytesOfByteLevel(std::string_view token);

using Vocabulary = std::unordered_map<std::string, int32_t>;
// Appends a word's tokens. The vocabulary must outlive it.
using WordEncoder = std::function<void(const std::string& word, std::vector<int32_t>& ids)>;
WordEncoder MakeBpe(const nlohmann::json& spec, const Vocabulary& vocabulary);
WordEncoder MakeWordPiece(const nlohmann::json& spec, const Vocabulary& vocabulary);

Error UnknownStage(std::string_view stage, std::string_view type);
int32_t IdOf(const std::string& token, const Vocabulary& vocabulary);  // Throws if it has none.

}  // namespace lockstep::tokenizing
