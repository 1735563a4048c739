#include <array>

#include "absl/strings/str_replace.h"
#include "engine/formats/json.h"
#include "engine/text/pattern.h"
#include "engine/text/stages.h"
#include "engine/text/unicode.h"

namespace lockstep::tokenizing {
namespace {

constexpr std::string_view kPunctuation = R"([!-/:-@\[-`{-~\p{P}])";

// `behavior` says what becomes of the matches.
PreTokenizer Splitter(const Pattern& pattern, const std::string& behavior, bool inverts = false) {
  const bool removes = behavior == "Removed";
  const bool joins_previous = behavior == "MergedWithPrevious";
  const bool joins_next = behavior == "MergedWithNext";
  const bool joins_alike = behavior == "Contiguous";
  if (!removes && !joins_previous && !joins_next && !joins_alike && behavior != "Isolated")
    throw UnknownStage("way to split", behavior);
  return [=](const Words& words, Place) {
    Words result;
    for (const std::string& word : words) {
      std::optional<bool> after_match;
      for (const auto& [text, matches] : pattern.Cut(word)) {
        const bool is_match = matches != inverts;
        const bool joins = (joins_previous && is_match && after_match == false) ||
                           (joins_next && !is_match && after_match == true) ||
                           (joins_alike && after_match == is_match);
        after_match = is_match;
        if (!removes || !is_match) (joins ? result.back() : result.emplace_back()) += text;
      }
    }
    return result;
  };
}

PreTokenizer InTurn(std::vector<PreTokenizer> steps) {
  return [steps = std::move(steps)](Words words, Place place) {
    for (const PreTokenizer& step : steps) words = step(std::move(words), place);
    return words;
  };
}

// GPT-2 gives each byte a character that prints. Those that have none get the ones after 255.
const std::array<char32_t, 256>& CharactersOfBytes() {
  static const std::array<char32_t, 256> kCharacters = [] {
    std::array<char32_t, 256> characters{};
    for (char32_t byte = 0, spare = 256; byte < 256; ++byte) {
      const bool prints = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
      characters[byte] = prints ? byte : spare++;
    }
    return characters;
  }();
  return kCharacters;
}

PreTokenizer MakeByteLevel(const nlohmann::json& spec) {
  std::vector<PreTokenizer> steps;
  if (ValueOr(spec, "add_prefix_space", true)) {
    steps.emplace_back([](Words words, Place) {
      for (std::string& word : words) word.insert(0, word.starts_with(' ') ? "" : " ");
      return words;
    });
  }
  if (ValueOr(spec, "use_regex", true)) {
    steps.push_back(Splitter(
        Pattern::Regex(
            R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"),
        "Isolated"));
  }
  steps.emplace_back([&characters = CharactersOfBytes()](Words words, Place) {
    for (std::string& word : words) {
      for (const char byte : std::exchange(word, {}))
        unicode::Append(characters[static_cast<uint8_t>(byte)], word);
    }
    return words;
  });
  return InTurn(std::move(steps));
}

PreTokenizer MakeMetaspace(const nlohmann::json& spec) {
  const std::string mark = spec.at("replacement");
  if (std::string_view rest = mark; rest.empty() || (unicode::TakeFirst(rest), !rest.empty()))
    throw UnknownStage("mark for a space", mark);
  const auto scheme = ValueOr<std::string>(
      spec, "prepend_scheme", ValueOr(spec, "add_prefix_space", true) ? "always" : "never");
  PreTokenizer replace = [=](Words words, Place place) {
    for (std::string& word : words) {
      absl::StrReplaceAll({{" ", mark}}, &word);
      const bool is_first = place == Place::kStart && &word == &words.front();
      if (!word.starts_with(mark) && (scheme == "always" || (scheme == "first" && is_first)))
        word.insert(0, mark);
    }
    return words;
  };
  if (!ValueOr(spec, "split", true)) return replace;
  return InTurn({replace, Splitter(Pattern::Of({{"String", mark}}), "MergedWithNext")});
}

}  // namespace

PreTokenizer MakePreTokenizer(const nlohmann::json& spec) {
  constexpr size_t kMostSteps = 16;
  if (spec.is_null()) return InTurn({});
  const std::string type = spec.at("type");
  const auto behavior = ValueOr<std::string>(spec, "behavior", "Isolated");
  if (type == "ByteLevel") return MakeByteLevel(spec);
  if (type == "Metaspace") return MakeMetaspace(spec);
  if (type == "Split")
    return Splitter(Pattern::Of(spec.at("pattern")), behavior, ValueOr(spec, "invert", false));
  if (type == "Punctuation") return Splitter(Pattern::Regex(kPunctuation), behavior);
  if (type == "Digits") {
    return Splitter(Pattern::Regex(R"(\p{N})"),
                    ValueOr(spec, "individual_digits", false) ? "Isolated" : "Contiguous");
  }
  if (type == "Whitespace") {
    const std::string word = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})";
    return Splitter(Pattern::Regex("[" + word + "]+|[^" + word + R"(\s]+)"), "Removed", true);
  }
  PreTokenizer at_spaces = Splitter(Pattern::Regex(R"(\s+)"), "Removed");
  if (type == "WhitespaceSplit") return at_spaces;
  if (type == "BertPreTokenizer")
    return InTurn({at_spaces, Splitter(Pattern::Regex(kPunctuation), "Isolated")});
  if (type != "Sequence") throw UnknownStage("pre-tokenizer", type);
  std::vector<PreTokenizer> steps;
  for (const nlohmann::json& step : spec.at("pretokenizers")) {
    if (steps.size() == kMostSteps || step.contains("pretokenizers"))
      throw BadInput("its pre-tokenizer may be one sequence, of at most ", kMostSteps, " steps");
    steps.push_back(MakePreTokenizer(step));
  }
  return InTurn(std::move(steps));
}

std::string BytesOfByteLevel(std::string_view token) {
  const std::array<char32_t, 256>& characters = CharactersOfBytes();
  std::string bytes;
  while (!token.empty()) {
    const auto* found = std::ranges::find(characters, unicode::TakeFirst(token));
    bytes += static_cast<char>(found - characters.begin());
  }
  return bytes;
}

}  // namespace lockstep::tokenizing
