// BERT's WordPiece: the longest piece that the vocabulary has, again and again.
#include "engine/formats/json.h"
#include "engine/text/stages.h"
#include "engine/text/unicode.h"

namespace lockstep::tokenizing {

WordEncoder MakeWordPiece(const nlohmann::json& spec, const Vocabulary& vocabulary) {
  const int32_t unknown = IdOf(spec.at("unk_token"), vocabulary);
  const auto prefix = ValueOr<std::string>(spec, "continuing_subword_prefix", "##");
  const auto longest_word = ValueOr<int64_t>(spec, "max_input_chars_per_word", 100);
  size_t longest_token = 0;
  for (const auto& [token, id] : vocabulary) longest_token = std::max(longest_token, token.size());
  return [=, &vocabulary](const std::string& word, std::vector<int32_t>& ids) {
    if (std::ssize(word) - std::ranges::count_if(word, unicode::Continues) > longest_word)
      return ids.push_back(unknown);
    const size_t before = ids.size();
    for (size_t done = 0; done < word.size();) {
      const std::string_view start = done == 0 ? "" : std::string_view(prefix);
      std::string piece = absl::StrCat(start, std::string_view(word).substr(done, longest_token));
      while (piece.size() > start.size() && !vocabulary.contains(piece)) piece.pop_back();
      if (piece.size() == start.size()) {
        ids.resize(before);
        return ids.push_back(unknown);
      }
      ids.push_back(vocabulary.at(piece));
      done += piece.size() - start.size();
    }
  };
}

}  // namespace lockstep::tokenizing
