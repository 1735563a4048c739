#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/data/data_config.h"
#include "engine/models/family.h"
#include "engine/models/model_config.h"
#include "engine/pretrained/lora.h"
#include "engine/pretrained/weight_files.h"

namespace lockstep {

inline constexpr const char* kConfigName = "config.json";
inline constexpr const char* kPreprocessorName = "preprocessor_config.json";

// Throws kBadInput unless Lockstep can train the model that a config.json describes.
const Family& CheckedFamilyOf(const Settings& config);

// A model's folder, as transformers saves it. Its faults are kBadInput errors that name the file.
class Pretrained {
 public:
  explicit Pretrained(std::string folder);

  const std::string& folder() const { return folder_; }
  const Settings& config() const { return config_; }
  const Family& family() const { return family_; }
  const WeightFiles& weights() const { return weights_; }

  int64_t context() const;
  // Those of its own head: none unless it is a classifier.
  std::vector<std::string> labels() const;
  // How its images were prepared in training.
  ImageFit image_fit() const;
  std::optional<Normalize> normalize() const;

  // It refers to nothing of this object.
  ModelBuilder Builder(const Adjustments& adjustments, const std::optional<Lora>& lora) const;
  bool IsOfClassifier(const std::string& tensor) const;
  // The name in the files of each tensor that they supply. The others start afresh: adapters, and
  // what only a classifier has, if the files lack it or have it for other classes.
  std::map<std::string, std::string> Match(const std::vector<NamedTensorType>& tensors) const;

 private:
  std::optional<std::string> NameInFiles(const std::string& tensor) const;
  std::optional<Settings> Preprocessor() const;

  std::string folder_;
  Settings config_;
  const Family& family_;
  WeightFiles weights_;
};

}  // namespace lockstep
