#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/formats/safetensors.h"

namespace lockstep {

inline constexpr const char* kWeightsName = "model.safetensors";
inline constexpr const char* kWeightsIndexName = "model.safetensors.index.json";
inline constexpr const char* kConvertPickles =
    "Pickled weights can run code, so they are never loaded. If you trust them, convert them in "
    "Python: AutoModel.from_pretrained(SOURCE).save_pretrained(FOLDER), with the model's own class";

// The files that an index names, each once. Throws kBadInput unless all lie in its own folder.
std::vector<std::string> ShardsInIndex(const std::string& path);

// The weights of a model's folder, in one file or in the shards of an index.
class WeightFiles {
 public:
  // Throws kBadInput.
  explicit WeightFiles(const std::string& folder);

  // Null if no file has it.
  const SafetensorsEntry* Find(const std::string& tensor) const;
  // Its name in the folder.
  const std::string& FileOf(const std::string& tensor) const { return file_of_.at(tensor); }
  const SafetensorsReader& ReaderOf(const std::string& tensor) const {
    return files_.at(FileOf(tensor));
  }

 private:
  std::map<std::string, SafetensorsReader> files_;
  std::map<std::string, std::string> file_of_;
};

}  // namespace lockstep
