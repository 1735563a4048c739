#include "engine/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "kernels/base/error.h"

namespace lockstep::unicode {
namespace {

const utf8proc_uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool IsOf(char32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t own = utf8proc_category(static_cast<utf8proc_int32_t>(c));
  return own >= first && own <= last;
}

}  // namespace

size_t FindInvalid(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size();) {
    utf8proc_int32_t c = 0;
    const auto size = static_cast<uint8_t>(bytes[at]) < 0x80
                          ? 1
                          : utf8proc_iterate(BytesOf(bytes) + at, std::ssize(bytes.substr(at)), &c);
    if (size < 0) return at;
    at += size;
  }
  return std::string_view::npos;
}

char32_t TakeFirst(std::string_view& text) {
  utf8proc_int32_t c = 0;
  text.remove_prefix(
      std::max<utf8proc_ssize_t>(utf8proc_iterate(BytesOf(text), std::ssize(text), &c), 1));
  return c < 0 ? U'\uFFFD' : c;
}

char32_t TakeLast(std::string_view& text) {
  size_t at = text.size() - 1;
  while (at > 0 && Continues(text[at])) --at;
  std::string_view last = text.substr(at);
  text.remove_suffix(last.size());
  return TakeFirst(last);
}

void Append(char32_t c, std::string& to) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  to.append(bytes.begin(),
            bytes.begin() + utf8proc_encode_char(static_cast<utf8proc_int32_t>(c), bytes.data()));
}

bool IsSpace(char32_t c) {
  return (c >= '\t' && c <= '\r') || c == 0x85 ||
         IsOf(c, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}
bool IsControl(char32_t c) { return IsOf(c, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO); }
bool IsNonspacingMark(char32_t c) { return IsOf(c, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MN); }
bool IsMark(char32_t c) { return IsOf(c, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME); }
bool IsLetterOrNumber(char32_t c) { return IsOf(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL); }

bool IsOfWord(char32_t c) {
  const bool joins = c == 0x200C || c == 0x200D;
  // Letters in circles and squares are symbols by their category.
  const bool is_enclosed_letter = (c >= 0x24B6 && c <= 0x24E9) || (c >= 0x1F130 && c <= 0x1F149) ||
                                  (c >= 0x1F150 && c <= 0x1F169) || (c >= 0x1F170 && c <= 0x1F189);
  return IsLetterOrNumber(c) || IsOf(c, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PC) || joins ||
         is_enclosed_letter;
}

std::string_view StripFront(std::string_view text, const std::function<bool(char32_t)>& is) {
  for (std::string_view rest = text; !rest.empty() && is(TakeFirst(rest));) text = rest;
  return text;
}

std::string_view StripBack(std::string_view text, const std::function<bool(char32_t)>& is) {
  for (std::string_view rest = text; !rest.empty() && is(TakeLast(rest));) text = rest;
  return text;
}

std::string Without(std::string_view text, bool (*is)(char32_t)) {
  std::string kept;
  while (!text.empty()) {
    if (const char32_t c = TakeFirst(text); !is(c)) Append(c, kept);
  }
  return kept;
}

std::string Lower(std::string_view text) {
  std::string lower;
  while (!text.empty()) {
    const char32_t c = TakeFirst(text);
    Append(utf8proc_tolower(static_cast<utf8proc_int32_t>(c)), lower);
    if (c == U'İ') Append(U'\u0307', lower);  // The one letter that becomes two.
  }
  return lower;
}

std::string Upper(std::string_view text) {
  std::string upper;
  while (!text.empty())
    Append(utf8proc_toupper(static_cast<utf8proc_int32_t>(TakeFirst(text))), upper);
  return upper;
}

std::string InForm(std::string_view text, Form form) {
  if (std::ranges::all_of(text, [](char c) { return static_cast<uint8_t>(c) < 0x80; }))
    return std::string(text);
  const int options =
      UTF8PROC_STABLE |
      (form == Form::kNfc || form == Form::kNfkc ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
      (form == Form::kNfkc || form == Form::kNfkd ? UTF8PROC_COMPAT : 0);
  utf8proc_uint8_t* bytes = nullptr;
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): its values are flags.
  const auto flags = static_cast<utf8proc_option_t>(options);
  const utf8proc_ssize_t size = utf8proc_map(BytesOf(text), std::ssize(text), &bytes, flags);
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  if (size < 0) throw BadInput("cannot normalize the text: ", utf8proc_errmsg(size));
  return {bytes, bytes + size};
}

}  // namespace lockstep::unicode
