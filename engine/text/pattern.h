#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string_view>
#include <vector>

namespace lockstep {

// A regular expression over UTF-8. Any thread may use it.
class Pattern {
 public:
  // Both throw kBadInput. The second takes a tokenizer's {"Regex": ...} or {"String": ...}.
  static Pattern Regex(std::string_view text);
  static Pattern Of(const nlohmann::json& spec);

  struct Piece {
    std::string_view text;
    bool matches = false;
  };
  // All of the text, in order. No piece is empty.
  std::vector<Piece> Cut(std::string_view text) const;

 private:
  Pattern(std::string_view text, bool is_literal);

  std::shared_ptr<void> code_;
};

}  // namespace lockstep
