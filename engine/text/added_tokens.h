#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::tokenizing {

struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool is_whole_word = false;
  bool takes_space_before = false;
  bool takes_space_after = false;
};

// Tokens that are found in the text before it is cut into words.
class AddedTokens {
 public:
  void Add(AddedToken token);

  struct Piece {
    std::string_view text;
    std::optional<int32_t> id;
  };
  // The leftmost come first, and of those the longest. No piece is empty.
  std::vector<Piece> Cut(std::string_view text) const;

 private:
  const AddedToken* LongestAt(std::string_view text, size_t at) const;

  std::array<std::vector<AddedToken>, 256> by_first_byte_;
};

}  // namespace lockstep::tokenizing
