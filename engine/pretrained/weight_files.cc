#include "engine/pretrained/weight_files.h"

#include <filesystem>
#include <set>

#include "engine/formats/settings.h"
#include "engine/formats/stored_array.h"
#include "kernels/base/file/glob.h"

namespace lockstep {
namespace {

std::vector<std::string> WeightFileNames(const std::string& folder) {
  std::error_code ignored;
  if (std::filesystem::exists(folder + "/" + kWeightsName, ignored)) return {kWeightsName};
  if (const std::string index = folder + "/" + kWeightsIndexName;
      std::filesystem::exists(index, ignored)) {
    return ShardsInIndex(index);
  }
  for (const char* pickles : {"/*.bin", "/*.pt", "/*.pth"}) {
    if (const std::vector<std::string> found = ExpandGlob(folder + pickles); !found.empty())
      throw BadInput(found.front(), ": the model has no safetensors. ", kConvertPickles);
  }
  throw BadInput(folder, " has neither ", kWeightsName, " nor ", kWeightsIndexName);
}

}  // namespace

std::vector<std::string> ShardsInIndex(const std::string& path) {
  const Settings places = Settings(path).Section("weight_map");
  std::set<std::string> names;
  for (const std::string& tensor : places.Keys()) {
    const std::string name = places.Text(tensor, "");
    const auto is_odd = [](char c) { return c == '/' || c == '\\' || c < ' '; };
    if (!name.ends_with(".safetensors") || std::ranges::any_of(name, is_odd)) {
      throw BadInput(path, ": it names ", QuoteFileText(name),
                     ", but may name only safetensors files of its own folder");
    }
    names.insert(name);
  }
  if (names.empty()) throw BadInput(path, ": its weight_map names no file");
  return {names.begin(), names.end()};
}

WeightFiles::WeightFiles(const std::string& folder) {
  for (const std::string& name : WeightFileNames(folder)) {
    const SafetensorsReader& file =
        files_.try_emplace(name, absl::StrCat(folder, "/", name)).first->second;
    for (const auto& [tensor, entry] : file.entries()) file_of_.emplace(tensor, name);
  }
}

const SafetensorsEntry* WeightFiles::Find(const std::string& tensor) const {
  return file_of_.contains(tensor) ? &ReaderOf(tensor).entries().at(tensor) : nullptr;
}

}  // namespace lockstep
