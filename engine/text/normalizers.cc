#include "engine/formats/json.h"
#include "engine/text/pattern.h"
#include "engine/text/stages.h"
#include "engine/text/unicode.h"

namespace lockstep::tokenizing {
namespace {

// Normalizers in a row could otherwise grow a text without end.
std::string WithinBounds(std::string text, size_t original) {
  constexpr size_t kMostGrowth = 32;
  if (text.size() > kMostGrowth * (original + 1))
    throw BadInput("the tokenizer's normalizer makes a text over ", kMostGrowth, " times as long");
  return text;
}

bool IsChinese(char32_t c) {
  constexpr std::array<std::pair<char32_t, char32_t>, 7> kBlocks = {{{0x4E00, 0x9FFF},
                                                                     {0x3400, 0x4DBF},
                                                                     {0x20000, 0x2A6DF},
                                                                     {0x2A700, 0x2B81F},
                                                                     {0x2B920, 0x2CEAF},
                                                                     {0xF900, 0xFAFF},
                                                                     {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(kBlocks,
                             [c](auto block) { return c >= block.first && c <= block.second; });
}

Normalizer MakeBertNormalizer(const nlohmann::json& spec) {
  const bool cleans = ValueOr(spec, "clean_text", true);
  const bool spaces_chinese = ValueOr(spec, "handle_chinese_chars", true);
  const bool lowers = ValueOr(spec, "lowercase", true);
  const bool strips_accents = ValueOr(spec, "strip_accents", lowers);
  return [=](std::string_view text, Place) {
    std::string result;
    while (!text.empty()) {
      const char32_t c = unicode::TakeFirst(text);
      const bool is_layout = c == '\t' || c == '\n' || c == '\r';
      if (cleans && !is_layout && (c == U'\uFFFD' || unicode::IsControl(c))) continue;
      const bool stands_alone = spaces_chinese && IsChinese(c);
      if (stands_alone) result += ' ';
      unicode::Append(cleans && unicode::IsSpace(c) ? U' ' : c, result);
      if (stands_alone) result += ' ';
    }
    if (strips_accents) {
      result =
          unicode::Without(unicode::InForm(result, unicode::Form::kNfd), unicode::IsNonspacingMark);
    }
    return lowers ? unicode::Lower(result) : result;
  };
}

Normalizer MakeReplacer(const nlohmann::json& spec) {
  return [pattern = Pattern::Of(spec.at("pattern")),
          content = spec.at("content").get<std::string>()](std::string_view text, Place) {
    std::string result;
    for (const auto& [piece, matches] : pattern.Cut(text))
      result = WithinBounds(std::move(result.append(matches ? content : piece)), text.size());
    return result;
  };
}

Normalizer MakeSequence(const nlohmann::json& specs) {
  std::vector<Normalizer> steps;
  for (const nlohmann::json& spec : specs) steps.push_back(MakeNormalizer(spec));
  return [steps](std::string_view text, Place place) {
    std::string result(text);
    for (const Normalizer& step : steps) result = WithinBounds(step(result, place), text.size());
    return result;
  };
}

}  // namespace

Normalizer MakeNormalizer(const nlohmann::json& spec) {
  using unicode::Form;
  if (spec.is_null()) return MakeSequence(nlohmann::json::array());
  const std::string type = spec.at("type");
  if (type == "Sequence") return MakeSequence(spec.at("normalizers"));
  if (type == "BertNormalizer") return MakeBertNormalizer(spec);
  if (type == "Replace") return MakeReplacer(spec);
  if (type == "Lowercase") return [](std::string_view text, Place) { return unicode::Lower(text); };
  if (type == "StripAccents")
    return [](std::string_view text, Place) { return unicode::Without(text, unicode::IsMark); };
  for (const auto& [name, form] : {std::pair{"NFC", Form::kNfc},
                                   {"NFD", Form::kNfd},
                                   {"NFKC", Form::kNfkc},
                                   {"NFKD", Form::kNfkd}}) {
    if (type == name)
      return [form](std::string_view text, Place) { return unicode::InForm(text, form); };
  }
  if (type == "Prepend") {
    return [prefix = spec.at("prepend").get<std::string>()](std::string_view text, Place place) {
      return absl::StrCat(text.empty() || place == Place::kInside ? "" : prefix, text);
    };
  }
  if (type != "Strip") throw UnknownStage("normalizer", type);
  return [left = ValueOr(spec, "strip_left", true), right = ValueOr(spec, "strip_right", true)](
             std::string_view text, Place place) {
    if (left && place != Place::kInside) text = unicode::StripFront(text);
    return std::string(right ? unicode::StripBack(text) : text);
  };
}

}  // namespace lockstep::tokenizing
