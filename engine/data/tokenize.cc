// Turns files into tokens, a bounded part at a time.
#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "engine/data/in_parallel.h"
#include "engine/data/labels.h"
#include "engine/data/token_cache.h"
#include "engine/formats/line_reader.h"
#include "engine/text/text_encoder.h"
#include "engine/text/unicode.h"
#include "kernels/base/file/atomic_file.h"

namespace lockstep {
namespace {

constexpr size_t kLongestLine = size_t{16} << 20;
constexpr size_t kBytesAtOnce = size_t{2} << 20;

// Where a space lies between two words; 0 if the text has no such place.
size_t LastGapBetweenWords(std::string_view text) {
  for (size_t at = text.rfind(' '); at != std::string_view::npos && at > 0;
       at = text.rfind(' ', at - 1)) {
    std::string_view before = text.substr(0, at);
    std::string_view after = text.substr(at + 1);
    if (!after.empty() && unicode::IsLetterOrNumber(unicode::TakeLast(before)) &&
        unicode::IsLetterOrNumber(unicode::TakeFirst(after))) {
      return at;
    }
  }
  return 0;
}

// The last gap that no token spans, as an added token or a merge of words can; 0 if none is near
// the end. Whether one does shows in the text around the gap.
size_t LastCut(std::string_view text, const Tokenizer& tokenizer) {
  constexpr size_t kAround = 128;
  constexpr int kMostTries = 64;
  const auto start_of_character = [&](size_t at) {
    while (at > 0 && unicode::Continues(text[at])) --at;
    return at;
  };
  size_t gap = start_of_character(text.size() - kAround);
  for (int i = 0; i < kMostTries && (gap = LastGapBetweenWords(text.substr(0, gap))) > 0; ++i) {
    const size_t begin = start_of_character(gap - std::min(gap, kAround));
    const std::string_view around = text.substr(begin, start_of_character(gap + kAround) - begin);
    if (unicode::FindInvalid(around) != std::string::npos) return gap;  // Its piece is refused.
    Tokens apart = tokenizer.Encode(around.substr(0, gap - begin));
    std::ranges::copy(tokenizer.Encode(around.substr(gap - begin), /*continues=*/true),
                      std::back_inserter(apart));
    if (apart == tokenizer.Encode(around)) return gap;
  }
  return 0;
}

// Cuts a text into pieces that can be tokenized apart. Its lines end in a line feed alone.
class TextPieces {
 public:
  TextPieces(const std::string& path, const Tokenizer& tokenizer)
      : path_(path), tokenizer_(tokenizer), reader_(path) {}

  // Empty at the end.
  std::string Next() {
    constexpr size_t kUsual = size_t{64} << 10;
    size_t cut = 0;
    for (size_t wanted = kUsual; cut == 0; wanted *= 4) {
      while (pending_.size() < wanted && ReadSome(kUsual)) {
      }
      cut = pending_.size() < wanted ? pending_.size() : LastCut(pending_, tokenizer_);
      if (pending_.empty()) return "";
      if (cut == 0 && wanted > kBytesAtOnce) cut = LastCharacter();
    }
    std::string piece = pending_.substr(0, cut);
    pending_.erase(0, cut);
    if (const size_t at = unicode::FindInvalid(piece); at != std::string::npos) {
      const auto line = line_ + std::ranges::count(piece.substr(0, at), '\n');
      throw BadInput(path_, ":", line, ": this is not UTF-8");
    }
    line_ += std::ranges::count(piece, '\n');
    return piece;
  }

 private:
  bool ReadSome(size_t most) {
    if (!reader_.Read(pending_, most)) return false;
    if (pending_.ends_with("\r\n")) pending_.erase(pending_.size() - 2, 1);
    return true;
  }

  size_t LastCharacter() const {
    size_t at = pending_.size() - 1;
    while (at > 1 && unicode::Continues(pending_[at])) --at;
    return at;
  }

  const std::string& path_;
  const Tokenizer& tokenizer_;
  LineReader reader_;
  std::string pending_;
  int64_t line_ = 1;  // That `pending_` starts in.
};

class LineIndexer {
 public:
  LineIndexer(const std::string& path, const TextEncoder& encoder, const DataConfig& config,
              bool has_labels)
      : encoder_(encoder),
        options_{config.length, config.train_on, has_labels},
        skips_bad_(config.skip_bad),
        reader_(path),
        index_{.path = path} {}

  TokenizedLines Run(AtomicFile& file) && {
    for (std::vector<Line> lines; !(lines = ReadLines()).empty();) {
      ForEachInParallel(std::ssize(lines), [&](int64_t i) { Encode(lines[i]); });
      std::vector<uint32_t> tokens;
      for (const Line& line : lines) Add(line, tokens);
      file.Append(AsText(tokens));
    }
    return std::move(index_);
  }

 private:
  struct Line {
    int64_t number = 0;
    std::string text;
    std::string fault;
    TextSample sample;
  };

  std::string Where(const Line& line) const { return absl::StrCat(index_.path, ":", line.number); }

  std::vector<Line> ReadLines() {
    std::vector<Line> lines;
    for (size_t bytes = 0; bytes < kBytesAtOnce;) {
      Line line;
      if (!reader_.Read(line.text, kLongestLine + 1)) break;
      line.number = reader_.line();
      if (line.text.size() > kLongestLine) {
        line.fault =
            absl::StrCat(Where(line), ": a line may have ", kLongestLine >> 20, " MiB at most");
        if (!skips_bad_) throw BadInput(line.fault);
        while (!line.text.ends_with('\n') && reader_.Read(line.text = "", kLongestLine)) {
        }
      } else if (absl::StripAsciiWhitespace(line.text).empty()) {
        continue;
      }
      bytes += line.text.size() + sizeof(Line);
      lines.push_back(std::move(line));
    }
    return lines;
  }

  void Encode(Line& line) const try {
    if (line.fault.empty()) line.sample = encoder_.Sample(line.text, Where(line), options_);
  } catch (const UnusableTemplate&) {
    throw;
  } catch (const Error& error) {
    line.fault = error.what();
    if (line.number == 1 && line.text.starts_with('['))
      line.fault += ". JSONL has an object on each line, with no list around them";
  }

  float LabelOf(const Line& line) {
    constexpr size_t kMostNames = 100'000;
    const bool is_name = line.sample.label_name.has_value();
    if (!index_.samples.empty() && is_name == index_.names.empty())
      throw BadInput(Where(line), ": labels must be all names or all numbers");
    if (!is_name) return line.sample.label;
    const std::string& name = *line.sample.label_name;
    if (!places_.contains(name)) {
      CheckClassName(name, Where(line));
      if (places_.size() == kMostNames)
        throw BadInput(Where(line), ": over ", kMostNames, " classes");
      places_[name] = static_cast<float>(index_.names.size());
      index_.names.push_back(name);
    }
    return places_.at(name);
  }

  void Add(const Line& line, std::vector<uint32_t>& tokens) try {
    if (!line.fault.empty()) throw BadInput(line.fault);
    const TextSample& sample = line.sample;
    const float label = options_.has_label ? LabelOf(line) : 0;
    index_.cut += sample.was_cut ? 1 : 0;
    // Nothing predicts the first token.
    if (!options_.has_label &&
        (sample.tokens.empty() || std::find(sample.is_trained.begin() + 1, sample.is_trained.end(),
                                            true) == sample.is_trained.end())) {
      ++index_.without_targets;
      return;
    }
    const auto count = static_cast<int32_t>(sample.tokens.size());
    index_.samples.push_back({std::exchange(tokens_, tokens_ + count), line.number, count, label});
    for (int32_t i = 0; i < count; ++i) {
      const bool is_trained = !options_.has_label && sample.is_trained[i];
      tokens.push_back(sample.tokens[i] | (is_trained ? TokenizedLines::kTrained : 0));
      index_.highest_token = std::max(index_.highest_token, sample.tokens[i]);
    }
  } catch (const Error& error) {
    if (!skips_bad_)
      throw BadInput(error.what(), ". To skip such lines, set data.skip_bad to true");
    if (index_.skipped++ == 0) index_.first_skipped = error.what();
  }

  const TextEncoder& encoder_;
  TextEncoder::Options options_;
  bool skips_bad_;
  LineReader reader_;
  TokenizedLines index_;
  std::map<std::string, float> places_;
  int64_t tokens_ = 0;
};

}  // namespace

void TokenizeText(const std::string& path, const TextEncoder& encoder, AtomicFile& tokens) {
  TextPieces text(path, encoder.tokenizer());
  for (bool continues = false;; continues = true) {
    std::vector<std::string> pieces;
    for (size_t bytes = 0; bytes < kBytesAtOnce; bytes += pieces.back().size()) {
      if (pieces.emplace_back(text.Next()).empty()) break;
    }
    std::vector<Tokens> encoded(pieces.size());
    ForEachInParallel(std::ssize(pieces), [&](int64_t i) {
      encoded[i] = encoder.tokenizer().Encode(pieces[i], continues || i > 0);
    });
    for (const Tokens& some : encoded) tokens.Append(AsText(some));
    if (pieces.back().empty()) return;
  }
}

TokenizedLines TokenizeLines(const std::string& path, const TextEncoder& encoder,
                             const DataConfig& config, bool has_labels, AtomicFile& tokens) {
  return LineIndexer(path, encoder, config, has_labels).Run(tokens);
}

}  // namespace lockstep
