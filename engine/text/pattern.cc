#include "engine/text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "absl/strings/str_replace.h"
#include "engine/formats/json.h"

namespace lockstep {
namespace {

std::string PatternFault(int code) {
  std::array<PCRE2_UCHAR, 200> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

Pattern::Pattern(std::string_view text, bool is_literal) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(
      reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
      PCRE2_UTF |
          (is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C),
      &error, &offset, nullptr);
  if (code == nullptr) throw BadInput("a pattern cannot be read: ", PatternFault(error));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

// PCRE2's own \s also takes the Mongolian vowel separator, which Unicode no longer does.
Pattern Pattern::Regex(std::string_view text) {
  return {absl::StrReplaceAll(text, {{R"(\\)", R"(\\)"},
                                     {R"(\s)", R"(\p{White_Space})"},
                                     {R"(\S)", R"(\P{White_Space})"}}),
          /*is_literal=*/false};
}

Pattern Pattern::Of(const nlohmann::json& spec) {
  if (spec.contains("Regex")) return Regex(spec.at("Regex").get<std::string>());
  return {spec.at("String").get<std::string>(), /*is_literal=*/true};
}

std::vector<Pattern::Piece> Pattern::Cut(std::string_view text) const {
  thread_local const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> found(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(found.get());
  const auto match = [&](size_t from, uint32_t options) {
    return pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                       reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, found.get(), nullptr);
  };
  std::vector<Piece> pieces;
  size_t done = 0;
  while (done < text.size()) {
    int result = match(done, 0);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = match(done, PCRE2_NO_JIT);
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) throw BadInput("the tokenizer's pattern failed: ", PatternFault(result));
    if (bounds[0] < done || bounds[1] <= bounds[0]) break;
    if (bounds[0] > done) pieces.push_back({text.substr(done, bounds[0] - done)});
    pieces.push_back({text.substr(bounds[0], bounds[1] - bounds[0]), true});
    done = bounds[1];
  }
  if (done < text.size()) pieces.push_back({text.substr(done)});
  return pieces;
}

}  // namespace lockstep
