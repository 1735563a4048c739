#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

using Tokens = std::vector<int32_t>;

// Gives the ids that Hugging Face's tokenizers does for a tokenizer.json. Any thread may use it.
class Tokenizer {
 public:
  // Each byte is a token.
  Tokenizer();
  // Throws kBadInput, naming the file, if it is faulty or has a stage that Lockstep lacks.
  explicit Tokenizer(const std::string& path);

  // The text is UTF-8. One that `continues` another was cut from it before a space between words.
  Tokens Encode(std::string_view text, bool continues = false) const;
  // What it puts around a sample, such as [CLS] and [SEP].
  const Tokens& opening() const;
  const Tokens& closing() const;

  std::optional<int32_t> Find(const std::string& token) const;
  bool IsSpecial(int32_t id) const;
  // What a token adds to a text. It may be a part of a character.
  std::string BytesOf(int32_t id) const;

 private:
  struct Stages;
  std::shared_ptr<const Stages> stages_;
};

}  // namespace lockstep
