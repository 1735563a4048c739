#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::jinja {

struct Token {
  enum class Kind : uint8_t { kData, kSymbol, kName, kText, kNumber, kEnd };

  Kind kind = Kind::kEnd;
  std::string text;  // The symbols include {{, }}, {% and %}.
};

// A template's tokens, with white space as transformers has it: Jinja's trim_blocks and
// lstrip_blocks. Its faults throw kBadInput.
class Lexer {
 public:
  explicit Lexer(std::string_view source);

  const Token& Peek(size_t ahead = 0) const;
  Token Take();
  // These are for a symbol or a name.
  bool Sees(std::string_view word, size_t ahead = 0) const;
  bool Accept(std::string_view word);
  void Expect(std::string_view word);
  std::string TakeName();
  [[noreturn]] void ThrowUnexpected() const;

 private:
  void ReadTag(std::string_view& rest, std::string_view closer);
  void ReadText(std::string_view& rest);

  std::vector<Token> tokens_;
  size_t next_ = 0;
};

}  // namespace lockstep::jinja
