#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

enum class DataFormat : uint8_t {
  kIdx,
  kNpy,
  kText,
  kTokens,
  kJsonl,
  kImages,
  kWebDataset,
  kCifar
};

// Which tokens of a prompt and its completion, or of a conversation, have a loss.
enum class TrainOn : uint8_t { kAssistant, kLast, kAll };

struct NamedPath {
  std::string name;  // "inputs" or "targets" where the job gives a plain path.
  std::string path;

  bool operator==(const NamedPath&) const = default;
};

// The files of the training or the evaluation set. Paths are absolute.
struct DataFiles {
  std::vector<NamedPath> inputs;   // idx and npy.
  std::vector<NamedPath> targets;  // idx and npy.
  std::vector<std::string> globs;  // The other formats; not yet expanded.

  bool operator==(const DataFiles&) const = default;
};

// Each list has one value for all channels, or one for each.
struct Normalize {
  std::vector<double> mean = {0};
  std::vector<double> std = {1};

  bool operator==(const Normalize&) const = default;
};

struct Augment {
  int64_t crop = 0;   // Pads this many zeros a side, then crops back at a random place.
  bool flip = false;  // Mirrors half of the images, left to right.

  bool operator==(const Augment&) const = default;
};

// How an image of any shape becomes a square.
struct ImageFit {
  int64_t size = 0;
  bool stretches = false;  // Otherwise its middle is taken,
  double crop_share = 1;   // which is this much of its shorter side.
  bool is_bicubic = false;

  bool operator==(const ImageFit&) const = default;
};

struct DataConfig {
  DataFormat format = DataFormat::kIdx;
  DataFiles train;
  std::optional<DataFiles> eval;
  bool shuffle = true;
  bool drop_last = false;

  bool image = false;                  // npy: treat inputs as idx does.
  std::optional<Normalize> normalize;  // Images.
  Augment augment;                     // Images, in training only.
  ImageFit fit;                        // images, webdataset and cifar.

  int64_t length = 0;     // text, tokens and jsonl: tokens a sample.
  std::string tokenizer;  // A tokenizer.json. Empty: each byte is a token.
  std::string date;       // For a chat template, as YYYY-MM-DD.
  TrainOn train_on = TrainOn::kAssistant;
  bool pack = false;

  std::vector<std::string> labels;  // The classes' names, in order. Empty: the data's own, sorted.
  bool skip_bad = false;

  bool operator==(const DataConfig&) const = default;
};

}  // namespace lockstep
