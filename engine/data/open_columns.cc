#include "engine/data/open_columns.h"

#include <algorithm>
#include <string>
#include <utility>

#include "engine/formats/idx.h"
#include "engine/formats/npy.h"
#include "engine/formats/token_file.h"
#include "kernels/base/error.h"
#include "kernels/base/file/glob.h"

namespace lockstep {
namespace {

using OpenArray = StoredArray (*)(const std::string& path);

struct ColumnRequest {
  const DataConfig& config;
  Split split;
  SampleNeeds needs;

  const DataFiles& files() const {
    return split == Split::kTrain ? config.train : config.eval.value();
  }
  const char* key() const { return split == Split::kTrain ? "data.train" : "data.eval"; }
  bool images() const {
    return !needs.token_inputs && (config.format == DataFormat::kIdx ||
                                   (config.format == DataFormat::kNpy && config.image));
  }
};

// Fields go in order of name, so the order in which a job lists them means nothing.
std::vector<NamedPath> ByName(std::vector<NamedPath> fields) {
  std::sort(fields.begin(), fields.end(),
            [](const NamedPath& a, const NamedPath& b) { return a.name < b.name; });
  return fields;
}

StoredArray OpenSamples(OpenArray open, const std::string& path) {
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
std::vector<Column> ArrayColumns(OpenArray open, const ColumnRequest& request) {
  const DataFiles& files = request.files();
  if (files.inputs.empty() || files.targets.empty()) {
    throw BadInput(request.key(), " needs both inputs and targets");
  }
  std::vector<Column> columns;
  for (const auto& [name, path] : ByName(files.inputs)) {
    const StoredArray array = OpenSamples(open, path);
    std::optional<ImageTransform> transform;
    if (request.images()) transform.emplace(array, request.config, request.split);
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

std::vector<std::string> MatchingFiles(const ColumnRequest& request) {
  std::vector<std::string> paths;
  for (const std::string& glob : request.files().globs) {
    std::vector<std::string> matches = ExpandGlob(glob);
    if (matches.empty()) {
      throw BadInput(glob, ": no such file. For the files of a folder, write folder/*");
    }
    paths.insert(paths.end(), matches.begin(), matches.end());
  }
  if (paths.empty()) throw BadInput(request.key(), " names no file");
  return paths;
}

// Inputs and targets are the same stream of tokens, one apart.
std::vector<Column> TokenColumns(OpenArray open, const ColumnRequest& request) {
  const int64_t length = request.config.length;
  if (length < 1) throw BadInput("data.length must be at least 1");
  std::vector<StoredArray> inputs;
  std::vector<StoredArray> targets;
  std::pair<int64_t, std::string> longest;
  for (const std::string& path : MatchingFiles(request)) {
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

}  // namespace

std::vector<Column> OpenColumns(const DataConfig& config, Split split, SampleNeeds needs) {
  const ColumnRequest request = {config, split, needs};
  if (!request.images() && (config.normalize || config.augment != Augment{})) {
    throw BadInput("data.normalize and data.augment are for images: the format idx, or npy with ",
                   "image: true, and a model that does not take tokens");
  }
  switch (config.format) {
    case DataFormat::kIdx:
      return ArrayColumns(OpenIdx, request);
    case DataFormat::kNpy:
      return ArrayColumns(OpenNpy, request);
    case DataFormat::kText:
      return TokenColumns(OpenByteTokens, request);
    case DataFormat::kTokens:
      break;
  }
  return TokenColumns(OpenTokenFile, request);
}

}  // namespace lockstep
