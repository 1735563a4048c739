#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

// All text is valid UTF-8, unless a function says otherwise.
namespace lockstep::unicode {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Of any bytes: where the first that is not UTF-8 lies, or npos.
size_t FindInvalid(std::string_view bytes);

inline bool Continues(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }
// Each removes a character, and returns it.
char32_t TakeFirst(std::string_view& text);
char32_t TakeLast(std::string_view& text);
void Append(char32_t c, std::string& to);

bool IsSpace(char32_t c);
bool IsControl(char32_t c);  // Or a format character, or for private use.
bool IsNonspacingMark(char32_t c);
bool IsMark(char32_t c);
bool IsLetterOrNumber(char32_t c);
bool IsOfWord(char32_t c);  // As \w matches.

std::string_view StripFront(std::string_view text,
                            const std::function<bool(char32_t)>& is = IsSpace);
std::string_view StripBack(std::string_view text,
                           const std::function<bool(char32_t)>& is = IsSpace);
std::string Without(std::string_view text, bool (*is)(char32_t));
std::string Lower(std::string_view text);
std::string Upper(std::string_view text);

enum class Form : uint8_t { kNfc, kNfd, kNfkc, kNfkd };
std::string InForm(std::string_view text, Form form);

}  // namespace lockstep::unicode
