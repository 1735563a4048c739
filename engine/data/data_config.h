#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

enum class DataFormat : uint8_t { kIdx, kNpy, kText, kTokens };

struct NamedPath {
  std::string name;  // "inputs" or "targets" where the job gives a plain path.
  std::string path;

  bool operator==(const NamedPath&) const = default;
};

// The files of the training or the evaluation set. Paths are absolute.
struct DataFiles {
  std::vector<NamedPath> inputs;   // idx and npy.
  std::vector<NamedPath> targets;  // idx and npy.
  std::vector<std::string> globs;  // text and tokens; not yet expanded.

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

struct DataConfig {
  DataFormat format = DataFormat::kIdx;
  DataFiles train;
  std::optional<DataFiles> eval;
  bool shuffle = true;
  bool drop_last = false;

  bool image = false;                  // npy: treat inputs as idx does.
  std::optional<Normalize> normalize;  // Images.
  Augment augment;                     // Images, in training only.
  int64_t length = 0;                  // text and tokens: tokens a sample.

  bool operator==(const DataConfig&) const = default;
};

}  // namespace lockstep
