// Formats whose samples are rows of arrays.
#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "engine/data/column.h"
#include "engine/data/source.h"
#include "engine/data/token_cache.h"
#include "engine/formats/idx.h"
#include "engine/formats/npy.h"
#include "engine/formats/token_file.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

using OpenArray = std::function<StoredArray(const std::string& path)>;

bool HasImages(const SourceRequest& request) {
  const DataConfig& config = request.config;
  return !request.needs.token_inputs &&
         (config.format == DataFormat::kIdx || (config.format == DataFormat::kNpy && config.image));
}

// Fields go in order of name, so the order in which a job lists them means nothing.
std::vector<NamedPath> ByName(std::vector<NamedPath> fields) {
  std::sort(fields.begin(), fields.end(),
            [](const NamedPath& a, const NamedPath& b) { return a.name < b.name; });
  return fields;
}

StoredArray OpenSamples(const OpenArray& open, const std::string& path) {
  StoredArray array = open(path);
  if (array.shape.empty()) {
    throw BadInput(path, ": it holds a single number, but its first axis must count samples");
  }
  if (NumElements(array.shape) == 0) {
    throw BadInput(path, ": it is empty: its shape is ", ToString(array.shape));
  }
  return array;
}

// Each field is one file.
std::vector<Column> ArrayColumns(const OpenArray& open, const SourceRequest& request) {
  const DataFiles& files = request.files();
  if (files.inputs.empty() || files.targets.empty()) {
    throw BadInput(request.key(), " needs both inputs and targets");
  }
  std::vector<Column> columns;
  for (const auto& [name, path] : ByName(files.inputs)) {
    const StoredArray array = OpenSamples(open, path);
    std::optional<ImageTransform> transform;
    if (HasImages(request)) transform.emplace(array, request.config, request.split);
    columns.emplace_back(name, ColumnRole::kInput, request.needs, std::vector{array}, transform);
  }
  for (const auto& [name, path] : ByName(files.targets)) {
    columns.emplace_back(name, ColumnRole::kTarget, request.needs,
                         std::vector{OpenSamples(open, path)});
  }
  return columns;
}

// The tokens from `first` on, as `samples` rows of `length`.
StoredArray TokenRows(StoredArray tokens, int64_t first, int64_t samples, int64_t length) {
  const int64_t size = SizeOf(tokens.encoding);
  tokens.data.bytes = tokens.data.bytes.subspan(first * size, samples * length * size);
  tokens.shape = {samples, length};
  return tokens;
}

// Inputs and targets are the same stream of tokens, one apart.
std::vector<Column> TokenColumns(const OpenArray& open, const SourceRequest& request) {
  const int64_t length = request.config.length;
  if (length < 1) throw BadInput("data.length must be at least 1");
  std::vector<StoredArray> inputs;
  std::vector<StoredArray> targets;
  std::pair<int64_t, std::string> longest;
  for (const std::string& path : request.MatchingFiles()) {
    const StoredArray tokens = open(path);
    longest = std::max(longest, {tokens.shape.front(), path});
    const int64_t samples = (tokens.shape.front() - 1) / length;
    if (samples < 1) continue;
    inputs.push_back(TokenRows(tokens, 0, samples, length));
    targets.push_back(TokenRows(tokens, 1, samples, length));
  }
  if (inputs.empty()) {
    throw BadInput(longest.second, ": too short for one sample: it has ", longest.first,
                   " tokens, the most of any file in ", request.key(), ", but needs more than ",
                   "data.length, which is ", length);
  }
  std::vector<Column> columns;
  columns.emplace_back("inputs", ColumnRole::kInput, request.needs, std::move(inputs));
  columns.emplace_back("targets", ColumnRole::kTarget, request.needs, std::move(targets));
  return columns;
}

std::vector<Column> ColumnsOf(const SourceRequest& request) {
  const DataConfig& config = request.config;
  if (!HasImages(request) && (config.normalize || config.augment != Augment{})) {
    throw BadInput("data.normalize and data.augment are for images: the format idx, or npy with ",
                   "image: true, and a model that does not take tokens");
  }
  if (config.format == DataFormat::kIdx) return ArrayColumns(OpenIdx, request);
  if (config.format == DataFormat::kNpy) return ArrayColumns(OpenNpy, request);
  if (config.format == DataFormat::kTokens) return TokenColumns(OpenTokenFile, request);
  if (config.tokenizer.empty()) return TokenColumns(OpenByteTokens, request);
  TokenCache cache(config);
  return TokenColumns([&](const std::string& path) { return cache.OfText(path); }, request);
}

class ColumnSource final : public Source {
 public:
  explicit ColumnSource(const SourceRequest& request) : columns_(ColumnsOf(request)) {
    const Column& first = columns_.front();
    size = first.size();
    for (const Column& column : columns_) {
      if (column.size() != size) {
        throw BadInput(column.first_path(), ": it has ", column.size(), " samples, but ",
                       first.first_path(), " has ", size, ". The counts must agree");
      }
      (column.role() == ColumnRole::kInput ? spec.inputs : spec.targets).push_back(column.field());
      held_bytes += column.held_bytes();
    }
  }

  const std::string& PathOf(size_t field) const override { return columns_[field].first_path(); }

  void CheckValues(const ValueLimits& limits) const override {
    for (const Column& column : columns_) column.CheckValues(limits, Dataset::kScannedValues);
  }

  void Read(std::span<const int64_t> samples, const ValueLimits& limits, StepKey key,
            Batch& batch) const override {
    for (size_t i = 0; i < columns_.size(); ++i)
      columns_[i].Read(samples, limits, key, batch.range, batch.fields[i]);
  }

 private:
  std::vector<Column> columns_;  // In the order of Batch::fields.
};

}  // namespace

std::unique_ptr<Source> OpenColumns(const SourceRequest& request) {
  return std::make_unique<ColumnSource>(request);
}

}  // namespace lockstep
