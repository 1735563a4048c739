#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/data/data_config.h"
#include "engine/text/tokenizer.h"
#include "kernels/base/error.h"

namespace lockstep {

inline constexpr const char* kTokenizerName = "tokenizer.json";
// What transformers keeps beside it. Any may be missing.
inline constexpr std::array kTokenizerCompanions = {
    "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
    "generation_config.json"};

struct TextSample {
  Tokens tokens;
  std::vector<bool> is_trained;  // By token, unless the sample has a label.
  bool was_cut = false;
  std::optional<std::string> label_name;
  float label = 0;  // If it has no name.
};

// Turns text into a model's tokens as transformers would, with the special tokens and the chat
// template that lie beside its tokenizer.json. Any thread may use it. It throws kBadInput.
class TextEncoder {
 public:
  // With no path, each byte is a token. `today`, as YYYY-MM-DD, is for templates that print it.
  explicit TextEncoder(const std::string& tokenizer_path, std::string today = "");
  ~TextEncoder();

  // Whether that tokenizer's template asks for the date.
  static bool NeedsDate(const std::string& tokenizer_path);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  // The tokens that end a text. The first ends a sample.
  const Tokens& enders() const { return enders_; }

  struct Options {
    int64_t length = 0;  // Longer samples lose their end.
    TrainOn train_on = TrainOn::kAssistant;
    bool has_label = false;
  };
  // One line of JSONL. `where` starts its errors.
  TextSample Sample(std::string_view line, std::string_view where, const Options& options) const;
  // For the model to go on from: as it is, or as a user's message.
  Tokens Prompt(const std::string& text, bool as_chat) const;

 private:
  class Chat;
  class Line;

  Tokenizer tokenizer_;
  Tokens enders_;
  std::unique_ptr<Chat> chat_;
};

// Thrown where no line could do better, so that skipping bad lines does not hide it.
class UnusableTemplate : public Error {
 public:
  explicit UnusableTemplate(const Error& error) : Error(error) {}
};

}  // namespace lockstep
