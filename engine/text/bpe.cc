// Byte-pair encoding (Sennrich et al., 2016), over bytes or SentencePiece's characters.
#include <optional>
#include <queue>

#include "absl/strings/str_format.h"
#include "engine/formats/json.h"
#include "engine/text/stages.h"
#include "engine/text/unicode.h"

namespace lockstep::tokenizing {
namespace {

class Bpe {
 public:
  Bpe(const nlohmann::json& spec, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        falls_back_to_bytes_(ValueOr(spec, "byte_fallback", false)),
        fuses_unknown_(ValueOr(spec, "fuse_unk", false)),
        takes_whole_words_(ValueOr(spec, "ignore_merges", false)) {
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!ValueOr<std::string>(spec, key, "").empty()) throw UnknownStage("BPE option", key);
    }
    if (ValueOr(spec, "dropout", 0.0) != 0) throw UnknownStage("BPE option", "dropout");
    if (const auto name = ValueOr<std::string>(spec, "unk_token", ""); !name.empty())
      unknown_ = IdOf(name, vocabulary);
    merges_.reserve(spec.at("merges").size());
    for (int32_t rank = 0; const nlohmann::json& merge : spec.at("merges")) {
      const auto [left, right] = PairOf(merge);
      merges_[KeyOf(IdOf(left, vocabulary), IdOf(right, vocabulary))] = {
          rank++, IdOf(left + right, vocabulary)};
    }
  }

  void Encode(const std::string& word, std::vector<int32_t>& ids) const {
    if (const std::optional<int32_t> whole = takes_whole_words_ ? Find(word) : std::nullopt)
      return ids.push_back(*whole);
    std::vector<Symbol> symbols = Spell(word);
    MergeAll(symbols);
    for (const Symbol& symbol : symbols) {
      if (symbol.id != kMerged) ids.push_back(symbol.id);
    }
  }

 private:
  static constexpr int32_t kMerged = -1;

  struct Merge {
    int32_t rank = 0;
    int32_t id = 0;
  };
  struct Symbol {
    int32_t id = 0;
    int32_t previous = 0;
    int32_t next = 0;
  };

  static uint64_t KeyOf(int32_t left, int32_t right) {
    return uint64_t{static_cast<uint32_t>(left)} << 32 | static_cast<uint32_t>(right);
  }

  // Older files have the two in one text.
  static std::pair<std::string, std::string> PairOf(const nlohmann::json& merge) {
    if (!merge.is_string()) return {merge.at(0), merge.at(1)};
    const auto& text = merge.get_ref<const std::string&>();
    const size_t space = text.find(' ');
    return {text.substr(0, space), space == std::string::npos ? "" : text.substr(space + 1)};
  }

  std::optional<int32_t> Find(const std::string& token) const {
    const auto found = vocabulary_.find(token);
    return found == vocabulary_.end() ? std::nullopt : std::optional(found->second);
  }

  // Empty unless each has a token.
  std::vector<int32_t> TokensOfBytes(std::string_view bytes) const {
    std::vector<int32_t> ids;
    for (const char byte : falls_back_to_bytes_ ? bytes : "") {
      const std::optional<int32_t> id =
          Find(absl::StrFormat("<0x%02X>", static_cast<uint8_t>(byte)));
      if (!id) return {};
      ids.push_back(*id);
    }
    return ids;
  }

  std::vector<Symbol> Spell(std::string_view word) const {
    std::vector<Symbol> symbols;
    symbols.reserve(word.size());
    const auto add = [&](int32_t id) {
      const auto place = static_cast<int32_t>(symbols.size());
      symbols.push_back({id, place - 1, place + 1});
    };
    for (bool after_unknown = false; !word.empty();) {
      std::string character;
      unicode::Append(unicode::TakeFirst(word), character);
      const bool was_after_unknown = std::exchange(after_unknown, false);
      if (const std::optional<int32_t> id = Find(character)) {
        add(*id);
      } else if (const std::vector<int32_t> bytes = TokensOfBytes(character); !bytes.empty()) {
        std::ranges::for_each(bytes, add);
      } else if (unknown_) {
        if (!was_after_unknown || !fuses_unknown_) add(*unknown_);
        after_unknown = true;
      }
    }
    return symbols;
  }

  const Merge* MergeAt(const std::vector<Symbol>& symbols, int32_t left) const {
    if (left < 0 || symbols[left].next == std::ssize(symbols)) return nullptr;
    const auto found = merges_.find(KeyOf(symbols[left].id, symbols[symbols[left].next].id));
    return found == merges_.end() ? nullptr : &found->second;
  }

  // By a queue, since without a pre-tokenizer a word is a whole document.
  void MergeAll(std::vector<Symbol>& symbols) const {
    using Candidate = std::pair<int32_t, int32_t>;  // A rank and a place.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
    const auto consider = [&](int32_t left) {
      if (const Merge* merge = MergeAt(symbols, left)) queue.emplace(merge->rank, left);
    };
    for (int32_t left = 0; left < std::ssize(symbols); ++left) consider(left);
    while (!queue.empty()) {
      const auto [rank, left] = queue.top();
      queue.pop();
      const Merge* merge = MergeAt(symbols, left);
      if (merge == nullptr || merge->rank != rank) continue;  // One of the two has changed.
      Symbol& right = symbols[symbols[left].next];
      symbols[left] = {merge->id, symbols[left].previous, right.next};
      right.id = kMerged;
      if (right.next < std::ssize(symbols)) symbols[right.next].previous = left;
      consider(symbols[left].previous);
      consider(left);
    }
  }

  const Vocabulary& vocabulary_;
  bool falls_back_to_bytes_;
  bool fuses_unknown_;
  bool takes_whole_words_;
  std::optional<int32_t> unknown_;
  std::unordered_map<uint64_t, Merge> merges_;
};

}  // namespace

WordEncoder MakeBpe(const nlohmann::json& spec, const Vocabulary& vocabulary) {
  return std::bind_front(&Bpe::Encode, std::make_shared<const Bpe>(spec, vocabulary));
}

}  // namespace lockstep::tokenizing
