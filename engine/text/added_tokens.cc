#include "engine/text/added_tokens.h"

#include <utility>

#include "engine/text/unicode.h"

namespace lockstep::tokenizing {
namespace {

bool TouchesWord(std::string_view before, std::string_view after) {
  return (!before.empty() && unicode::IsOfWord(unicode::TakeLast(before))) ||
         (!after.empty() && unicode::IsOfWord(unicode::TakeFirst(after)));
}

}  // namespace

void AddedTokens::Add(AddedToken token) {
  if (token.content.empty()) return;
  std::vector<AddedToken>& alike = by_first_byte_[static_cast<uint8_t>(token.content.front())];
  alike.push_back(std::move(token));
}

const AddedToken* AddedTokens::LongestAt(std::string_view text, size_t at) const {
  const AddedToken* longest = nullptr;
  for (const AddedToken& token : by_first_byte_[static_cast<uint8_t>(text[at])]) {
    if (text.substr(at).starts_with(token.content) &&
        (longest == nullptr || token.content.size() > longest->content.size())) {
      longest = &token;
    }
  }
  return longest;
}

std::vector<AddedTokens::Piece> AddedTokens::Cut(std::string_view text) const {
  std::vector<Piece> pieces;
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const AddedToken* token = LongestAt(text, at);
    const size_t begin = std::exchange(at, at + (token == nullptr ? 1 : token->content.size()));
    if (token == nullptr) continue;
    if (token->is_whole_word && TouchesWord(text.substr(0, begin), text.substr(at))) continue;
    std::string_view before = text.substr(done, begin - done);
    if (token->takes_space_before) before = unicode::StripBack(before);
    if (!before.empty()) pieces.push_back({before});
    pieces.push_back({token->content, token->id});
    if (token->takes_space_after) at = text.size() - unicode::StripFront(text.substr(at)).size();
    done = at;
  }
  if (done < text.size()) pieces.push_back({text.substr(done)});
  return pieces;
}

}  // namespace lockstep::tokenizing
