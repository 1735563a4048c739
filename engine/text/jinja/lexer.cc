#include "engine/text/jinja/lexer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "engine/formats/stored_array.h"
#include "engine/text/unicode.h"
#include "kernels/base/error.h"

namespace lockstep::jinja {
namespace {

using Kind = Token::Kind;

size_t FindTag(std::string_view text) {
  for (size_t at = text.find('{'); at < text.size() - 1; at = text.find('{', at + 1)) {
    if (text[at + 1] == '{' || text[at + 1] == '%' || text[at + 1] == '#') return at;
  }
  return text.size();
}

std::string_view WithoutIndent(std::string_view data, bool starts_line) {
  const size_t end = data.find_last_not_of(" \t");
  if (end == std::string_view::npos) return starts_line ? "" : data;
  return data[end] == '\n' ? data.substr(0, end + 1) : data;
}

}  // namespace

Lexer::Lexer(std::string_view source) {
  const std::string text = absl::StrReplaceAll(source, {{"\r\n", "\n"}, {"\r", "\n"}});
  for (std::string_view rest = absl::StripSuffix(text, "\n"); !rest.empty();) {
    const bool starts_line = rest.data() == text.data() || rest.data()[-1] == '\n';
    std::string_view data = rest.substr(0, FindTag(rest));
    rest.remove_prefix(data.size());
    const std::string_view opener = rest.substr(0, 2);
    rest.remove_prefix(opener.size());
    if (absl::ConsumePrefix(&rest, "-")) {
      data = unicode::StripBack(data);
    } else if (!absl::ConsumePrefix(&rest, "+") && (opener == "{%" || opener == "{#")) {
      data = WithoutIndent(data, starts_line);
    }
    if (!data.empty()) tokens_.push_back({Kind::kData, std::string(data)});
    if (opener.empty()) break;
    if (opener == "{#") {
      if (rest.find("#}") == std::string_view::npos) throw BadInput("a comment has no end");
      rest.remove_prefix(rest.find("#}") + 2);
    } else {
      tokens_.push_back({Kind::kSymbol, std::string(opener)});
      ReadTag(rest, opener == "{{" ? "}}" : "%}");
    }
    if (rest.data()[-3] == '-') {
      rest = unicode::StripFront(rest);
    } else if (opener != "{{") {
      absl::ConsumePrefix(&rest, "\n");
    }
  }
  tokens_.emplace_back();
}

void Lexer::ReadTag(std::string_view& rest, std::string_view closer) {
  const auto add = [&](Kind kind, size_t size) {
    tokens_.push_back({kind, std::string(rest.substr(0, size))});
    rest.remove_prefix(size);
  };
  const auto span_of = [&](bool (*is)(unsigned char)) {
    return std::ranges::find_if_not(rest, is) - rest.begin();
  };
  for (int braces = 0; !(rest = absl::StripLeadingAsciiWhitespace(rest)).empty();) {
    if (rest.starts_with('-') && rest.substr(1).starts_with(closer)) rest.remove_prefix(1);
    if (braces == 0 && rest.starts_with(closer)) return add(Kind::kSymbol, closer.size());
    const char first = rest.front();
    if (first == '"' || first == '\'') {
      ReadText(rest);
    } else if (absl::ascii_isdigit(first)) {
      add(Kind::kNumber, span_of(absl::ascii_isdigit));
    } else if (absl::ascii_isalpha(first) || first == '_') {
      add(Kind::kName, span_of([](unsigned char c) { return absl::ascii_isalnum(c) || c == '_'; }));
    } else {
      const std::string_view two = rest.substr(0, 2);
      braces += (first == '{' ? 1 : 0) - (first == '}' ? 1 : 0);
      add(Kind::kSymbol,
          two == "==" || two == "!=" || two == "<=" || two == ">=" || two == "//" ? 2 : 1);
    }
  }
  throw BadInput("a tag lacks its ", closer);
}

void Lexer::ReadText(std::string_view& rest) {
  size_t end = 1;
  while (end < rest.size() && rest[end] != rest.front()) end += rest[end] == '\\' ? 2 : 1;
  std::string text;
  if (end >= rest.size() || !absl::CUnescape(rest.substr(1, end - 1), &text) ||
      unicode::FindInvalid(text) != std::string_view::npos) {
    throw BadInput("the text ", QuoteFileText(rest.substr(0, end)), " cannot be read");
  }
  rest.remove_prefix(end + 1);
  if (tokens_.back().kind != Kind::kText) tokens_.push_back({Kind::kText});
  tokens_.back().text += text;
}

const Token& Lexer::Peek(size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

Token Lexer::Take() {
  if (Peek().kind == Kind::kEnd) ThrowUnexpected();
  return tokens_[next_++];
}

bool Lexer::Sees(std::string_view word, size_t ahead) const {
  const Token& token = Peek(ahead);
  return (token.kind == Kind::kSymbol || token.kind == Kind::kName) && token.text == word;
}

bool Lexer::Accept(std::string_view word) {
  if (!Sees(word)) return false;
  ++next_;
  return true;
}

void Lexer::Expect(std::string_view word) {
  if (!Accept(word)) ThrowUnexpected();
}

std::string Lexer::TakeName() {
  if (Peek().kind != Kind::kName) ThrowUnexpected();
  return Take().text;
}

void Lexer::ThrowUnexpected() const {
  if (Peek().kind == Kind::kEnd) throw BadInput("it ends inside a block");
  throw BadInput("it has ", QuoteFileText(Peek().text), " where Lockstep cannot read it");
}

}  // namespace lockstep::jinja
