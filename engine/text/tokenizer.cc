#include "engine/text/tokenizer.h"

#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "engine/formats/json.h"
#include "engine/formats/stored_array.h"
#include "engine/text/added_tokens.h"
#include "engine/text/stages.h"

namespace lockstep {
namespace tokenizing {

Error UnknownStage(std::string_view stage, std::string_view type) {
  return BadInput("its ", stage, " is ", QuoteFileText(type), ", which Lockstep does not support");
}

int32_t IdOf(const std::string& token, const Vocabulary& vocabulary) {
  const auto found = vocabulary.find(token);
  if (found == vocabulary.end()) throw BadInput("its vocabulary lacks ", QuoteFileText(token));
  return found->second;
}

}  // namespace tokenizing

namespace {

int32_t CheckedId(const nlohmann::json& id) {
  constexpr int32_t kMostTokens = 10'000'000;
  if (!id.is_number_unsigned() || id >= kMostTokens)
    throw BadInput("a token's id must be a whole number below ", kMostTokens);
  return id;
}

}  // namespace

struct Tokenizer::Stages {
  using Place = tokenizing::Place;

  void Read(const nlohmann::json& file) {
    const auto section = [&](const char* key) { return file.value(key, nlohmann::json()); };
    normalize = tokenizing::MakeNormalizer(section("normalizer"));
    cut = tokenizing::MakePreTokenizer(section("pre_tokenizer"));
    is_byte_level = section("pre_tokenizer").dump().find("ByteLevel") != std::string::npos;
    ReadModel(file.at("model"));
    for (const nlohmann::json& token : section("added_tokens")) ReadAddedToken(token);
    ReadPostProcessor(section("post_processor"));
  }

  void ReadModel(const nlohmann::json& model) {
    // The oldest files do not say.
    const auto type = ValueOr<std::string>(model, "type",
                                           model.at("vocab").is_array() ? "Unigram"
                                           : model.contains("merges")   ? "BPE"
                                                                        : "WordPiece");
    if (type != "BPE" && type != "WordPiece") throw tokenizing::UnknownStage("model", type);
    for (const auto& [token, id] : model.at("vocab").items())
      spellings[vocabulary[token] = CheckedId(id)] = token;
    encode = (type == "BPE" ? tokenizing::MakeBpe : tokenizing::MakeWordPiece)(model, vocabulary);
  }

  void ReadAddedToken(const nlohmann::json& spec) {
    tokenizing::AddedToken token = {spec.at("content"), CheckedId(spec.at("id")),
                                    ValueOr(spec, "single_word", false),
                                    ValueOr(spec, "lstrip", false), ValueOr(spec, "rstrip", false)};
    added[token.id] = token.content;
    const bool is_special = ValueOr(spec, "special", false);
    if (is_special) special.insert(token.id);
    if (!ValueOr(spec, "normalized", !is_special)) return in_raw_text.Add(std::move(token));
    token.content = normalize(token.content, Place::kStart);
    in_normal_text.Add(std::move(token));
  }

  void ReadPostProcessor(const nlohmann::json& spec) {
    const auto type = ValueOr<std::string>(spec, "type", "ByteLevel");
    if (type == "Sequence") {
      for (const nlohmann::json& step : spec.at("processors")) ReadPostProcessor(step);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      opening = {CheckedId(spec.at("cls").at(1))};
      closing = {CheckedId(spec.at("sep").at(1))};
    } else if (type == "TemplateProcessing") {
      for (Tokens* side = &opening; const nlohmann::json& part : spec.at("single")) {
        if (part.contains("Sequence")) {
          side = &closing;
          continue;
        }
        const std::string name = part.at("SpecialToken").at("id");
        for (const nlohmann::json& id : spec.at("special_tokens").at(name).at("ids"))
          side->push_back(CheckedId(id));
      }
    } else if (type != "ByteLevel") {
      throw tokenizing::UnknownStage("post-processor", type);
    }
  }

  // Calls `rest` for the text between the added tokens.
  template <typename Rest>
  static void Around(const tokenizing::AddedTokens& tokens, std::string_view text, Place place,
                     Tokens& ids, const Rest& rest) {
    for (const auto& [piece, id] : tokens.Cut(text)) {
      id ? ids.push_back(*id) : rest(piece, place);
      place = Place::kAfterAddedToken;
    }
  }

  Tokens Encode(std::string_view text, Place start) const {
    Tokens ids;
    const auto encode_words = [&](std::string_view normal, Place place) {
      for (const std::string& word : cut({std::string(normal)}, place)) encode(word, ids);
    };
    Around(in_raw_text, text, start, ids, [&](std::string_view raw, Place place) {
      Around(in_normal_text, normalize(raw, place), place, ids, encode_words);
    });
    return ids;
  }

  tokenizing::Vocabulary vocabulary;
  std::unordered_map<int32_t, std::string> spellings;
  std::unordered_map<int32_t, std::string> added;
  std::set<int32_t> special;
  tokenizing::AddedTokens in_raw_text;
  tokenizing::AddedTokens in_normal_text;
  tokenizing::Normalizer normalize;
  tokenizing::PreTokenizer cut;
  tokenizing::WordEncoder encode;  // Null for bytes.
  bool is_byte_level = false;
  Tokens opening;
  Tokens closing;
};

Tokenizer::Tokenizer() : stages_(std::make_shared<Stages>()) {}

Tokenizer::Tokenizer(const std::string& path) {
  const nlohmann::json file = ReadJsonObject(path);
  const auto stages = std::make_shared<Stages>();
  try {
    stages->Read(file);
  } catch (const Error& error) {
    throw BadInput(path, ": ", error.what());
  } catch (const nlohmann::json::exception& error) {
    throw BadInput(path, ": this is no tokenizer.json: ", JsonFault(error));
  }
  stages_ = stages;
}

Tokens Tokenizer::Encode(std::string_view text, bool continues) const {
  if (stages_->encode)
    return stages_->Encode(text, continues ? Stages::Place::kInside : Stages::Place::kStart);
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  return {bytes, bytes + text.size()};
}

const Tokens& Tokenizer::opening() const { return stages_->opening; }
const Tokens& Tokenizer::closing() const { return stages_->closing; }

std::optional<int32_t> Tokenizer::Find(const std::string& token) const {
  for (const auto& [id, content] : stages_->added) {
    if (content == token) return id;
  }
  const auto found = stages_->vocabulary.find(token);
  return found == stages_->vocabulary.end() ? std::nullopt : std::optional(found->second);
}

bool Tokenizer::IsSpecial(int32_t id) const { return stages_->special.contains(id); }

std::string Tokenizer::BytesOf(int32_t id) const {
  if (!stages_->encode) return id <= UINT8_MAX ? std::string(1, static_cast<char>(id)) : "";
  if (stages_->added.contains(id)) return stages_->added.at(id);
  if (!stages_->spellings.contains(id)) return "";
  const std::string& token = stages_->spellings.at(id);
  if (stages_->is_byte_level) return tokenizing::BytesOfByteLevel(token);
  if (std::string byte; token.size() == 6 && token.starts_with("<0x") &&
                        absl::HexStringToBytes(token.substr(3, 2), &byte)) {
    return byte;
  }
  return absl::StrReplaceAll(token, {{"▁", " "}});
}

}  // namespace lockstep
