// Rows of tokens from JSONL: a sample and its padding, or several samples packed together.
#include <algorithm>
#include <fstream>
#include <map>
#include <numeric>

#include "engine/data/labels.h"
#include "engine/data/source.h"
#include "engine/data/token_cache.h"
#include "engine/training/recipe.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

// The row of each sample. In order they fill one row after another. Otherwise the longest go first,
// each to the fullest row that has room, which leaves next to no padding.
std::vector<int64_t> PackIntoRows(const std::vector<int32_t>& sizes, int64_t length,
                                  bool in_order) {
  std::vector<int64_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  if (!in_order)
    std::ranges::stable_sort(order, std::greater<>(), [&](int64_t i) { return sizes[i]; });
  std::vector<int64_t> row_of(sizes.size());
  std::multimap<int64_t, int64_t> open;  // Rows, by their room.
  int64_t rows = 0;
  for (const int64_t sample : order) {
    auto best = open.lower_bound(sizes[sample]);
    if (best == open.end()) {
      if (in_order) open.clear();
      best = open.emplace(length, rows++);
    }
    const auto [room, row] = *best;
    open.erase(best);
    row_of[sample] = row;
    if (room > sizes[sample]) open.emplace(room - sizes[sample], row);
  }
  return row_of;
}

class JsonlSource final : public Source {
 public:
  explicit JsonlSource(const SourceRequest& request)
      : length_(request.config.length), has_labels_(request.needs.text_labels) {
    const DataConfig& config = request.config;
    if (!request.needs.token_inputs)
      throw BadInput("jsonl is text, and this model takes no tokens");
    if (has_labels_ && config.pack)
      throw BadInput("data.pack is for language models, not classifiers");
    if (!has_labels_ && !request.needs.class_targets)
      throw BadInput("a language model's train.loss must be cross_entropy");
    TokenCache cache(config);
    for (const std::string& path : request.MatchingFiles()) {
      const TokenizedLines& file = files_.emplace_back(cache.OfLines(path, has_labels_));
      starts_.push_back(starts_.back() + std::ssize(file.samples));
    }
    size = starts_.back();
    held_bytes = size * static_cast<int64_t>(sizeof(TokenizedLines::Sample));
    TakeNotes();
    if (size == 0) {
      throw BadInput(files_.front().path, ": ", request.key(), " has no sample to train on",
                     notes.empty() ? "" : ": " + notes.back());
    }
    NumberLabels(config.labels);
    if (config.pack) Pack(/*in_order=*/!config.shuffle);
    const TensorType row = {DType::kI32, {length_}};
    spec = {{{"inputs", row}}, {has_labels_ ? LabelField(request.needs) : Field{"targets", row}}};
    if (has_labels_) spec.inputs.push_back({input_name::kMask, row});
    if (config.pack)
      spec.inputs.insert(spec.inputs.end(),
                         {{input_name::kSegments, row}, {input_name::kPositions, row}});
  }

  const std::string& PathOf(size_t /*field*/) const override { return files_.front().path; }

  void CheckValues(const ValueLimits& limits) const override {
    for (const TokenizedLines& file : files_) {
      if (limits.vocabulary && file.highest_token >= *limits.vocabulary) {
        throw BadInput(file.path, ": it has the token ", file.highest_token,
                       ", but the model has only ", *limits.vocabulary,
                       ". Is data.tokenizer the model's own?");
      }
      if (!has_labels_ || spec.targets[0].type.dtype != DType::kI32) continue;
      for (const TokenizedLines::Sample& sample : file.samples) {
        if (const std::string fault = LabelFault(sample.label, limits); !fault.empty())
          throw BadInput(file.path, ":", sample.line, ": ", fault);
      }
    }
  }

  void Read(std::span<const int64_t> rows, const ValueLimits& /*limits*/, StepKey /*key*/,
            Batch& batch) const override {
    for (size_t i = 0; i < batch.fields.size(); ++i) {
      const Field& field = i < spec.inputs.size() ? spec.inputs[i] : spec.targets[0];
      batch.fields[i].assign(rows.size() * field.type.bytes(), std::byte{0});
    }
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      if (!has_labels_) std::fill_n(RowOf(batch.fields.back(), i), length_, kIgnoredTarget);
      if (row_starts_.empty()) {
        Place(rows[i], i, 0, batch);
        continue;
      }
      for (int64_t next = row_starts_[rows[i]], used = 0; next < row_starts_[rows[i] + 1]; ++next)
        used += Place(packed_[next], i, used, batch);
    }
  }

 private:
  int32_t* RowOf(std::vector<std::byte>& field, int64_t row) const {
    return reinterpret_cast<int32_t*>(field.data()) + row * length_;
  }

  // Puts a sample in a row of the batch, from that column. Returns its tokens.
  int64_t Place(int64_t number, int64_t row, int64_t column, Batch& batch) const {
    const auto start = std::ranges::upper_bound(starts_, number) - 1;
    const TokenizedLines& file = files_[start - starts_.begin()];
    const TokenizedLines::Sample& sample = file.samples[number - *start];
    int32_t* tokens = RowOf(batch.fields[0], row) + column;
    // It is read and not mapped, so that no memory grows with the file.
    std::ifstream cached;
    cached.rdbuf()->pubsetbuf(nullptr, 0);
    cached.open(file.cached, std::ios::binary);
    constexpr int64_t kTokenBytes = sizeof(int32_t);
    if (!cached.seekg(sample.first * kTokenBytes)
             .read(reinterpret_cast<char*>(tokens), sample.tokens * kTokenBytes))
      throw BadInput("cannot read ", file.cached, ", which holds the tokens of ", file.path);
    for (int32_t i = 0; i < sample.tokens; ++i) {
      const bool is_trained = (tokens[i] & TokenizedLines::kTrained) != 0;
      tokens[i] &= INT32_MAX;
      if (is_trained && i > 0) RowOf(batch.fields.back(), row)[column + i - 1] = tokens[i];
      // Padding has 0 both as its mask and as its segment.
      if (spec.inputs.size() > 1)
        RowOf(batch.fields[1], row)[column + i] = static_cast<int32_t>(column) + 1;
      if (spec.inputs.size() > 2) RowOf(batch.fields[2], row)[column + i] = i;
    }
    if (has_labels_) StoreLabel(sample.label, spec.targets[0], row, batch.fields.back());
    return sample.tokens;
  }

  void TakeNotes() {
    const auto total = [&](int64_t TokenizedLines::* count) {
      int64_t sum = 0;
      for (const TokenizedLines& file : files_) sum += file.*count;
      return sum;
    };
    const int64_t left_out = total(&TokenizedLines::without_targets);
    if (const int64_t cut = total(&TokenizedLines::cut); cut > 0) {
      notes.push_back(absl::StrCat(cut, " of ", size + left_out, " samples were cut short, to ",
                                   length_, " tokens (data.length)"));
    }
    if (left_out > 0) {
      notes.push_back(absl::StrCat("left out ", left_out, " of ", size + left_out,
                                   " samples, with no token to train on within data.length"));
    }
    const auto bad =
        std::ranges::find_if(files_, [](const auto& file) { return file.skipped > 0; });
    if (bad != files_.end())
      notes.push_back(SkippedNote(total(&TokenizedLines::skipped), "line", bad->first_skipped));
  }

  void NumberLabels(const std::vector<std::string>& listed) {
    std::set<std::string> found;
    for (const TokenizedLines& file : files_) found.insert(file.names.begin(), file.names.end());
    if (found.empty()) return;
    const ClassNames classes(listed, found);
    labels = classes.names();
    for (TokenizedLines& file : files_) {
      if (file.names.empty() && !file.samples.empty())
        throw BadInput(file.path, ": its labels are numbers, but another file's are names");
      for (TokenizedLines::Sample& sample : file.samples) {
        sample.label =
            static_cast<float>(classes.NumberOf(file.names.at(static_cast<size_t>(sample.label)),
                                                absl::StrCat(file.path, ":", sample.line)));
      }
    }
  }

  void Pack(bool in_order) {
    std::vector<int32_t> sizes;
    for (const TokenizedLines& file : files_) {
      for (const TokenizedLines::Sample& sample : file.samples) sizes.push_back(sample.tokens);
    }
    const std::vector<int64_t> row_of = PackIntoRows(sizes, length_, in_order);
    packed_.resize(sizes.size());
    std::iota(packed_.begin(), packed_.end(), 0);
    std::ranges::stable_sort(packed_, {}, [&](int64_t sample) { return row_of[sample]; });
    size = row_of[packed_.back()] + 1;
    row_starts_.resize(size + 1);
    for (const int64_t row : row_of) ++row_starts_[row + 1];
    std::partial_sum(row_starts_.begin(), row_starts_.end(), row_starts_.begin());
    held_bytes += (std::ssize(packed_) + size) * static_cast<int64_t>(sizeof(int64_t));
    const int64_t tokens = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
    notes.push_back(absl::StrCat("packed ", sizes.size(), " samples into ", size,
                                 " rows, which are ", 100 * tokens / (size * length_), "% full"));
  }

  int64_t length_;
  bool has_labels_;
  std::vector<TokenizedLines> files_;
  std::vector<int64_t> starts_ = {0};  // Each file's first sample, then the total.
  std::vector<int64_t> packed_;        // Samples, row by row.
  std::vector<int64_t> row_starts_;    // In `packed_`.
};

}  // namespace

std::unique_ptr<Source> OpenJsonl(const SourceRequest& request) {
  return std::make_unique<JsonlSource>(request);
}

}  // namespace lockstep
