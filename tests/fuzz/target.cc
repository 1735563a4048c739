#include "tests/fuzz/target.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "engine/formats/json.h"

namespace lockstep::fuzz {
namespace {

struct Scratch {
  std::string path = std::filesystem::temp_directory_path() / "lockstep-fuzz-XXXXXX";

  Scratch() {
    if (mkdtemp(path.data()) == nullptr) std::abort();
    setenv("LOCKSTEP_CACHE", (path + "/cache").c_str(), /*replace=*/1);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
};

void ListValues(nlohmann::json& json, std::vector<nlohmann::json*>& values) {
  values.push_back(&json);
  if (!json.is_structured()) return;
  for (nlohmann::json& part : json) ListValues(part, values);
}

}  // namespace

std::vector<Target> AllTargets() {
  std::vector<Target> all;
  for (const auto& some : {DataTargets(), ModelTargets(), JobTargets(), std::vector{OnnxTarget()}})
    all.insert(all.end(), some.begin(), some.end());
  return all;
}

bool Accepted(const std::function<void()>& parse) try {
  parse();
  return true;
} catch (const Error&) {
  return false;
}

const std::string& ScratchFolder() {
  static const Scratch scratch;
  return scratch.path;
}

std::string ScratchFile(const std::string& name, std::string_view contents) {
  const std::filesystem::path path = ScratchFolder() + "/" + name;
  std::filesystem::create_directories(path.parent_path());
  // On ext4, closing a file that was truncated waits for the disk.
  std::filesystem::remove(path);
  if (!(std::ofstream(path, std::ios::binary) << contents)) std::abort();
  return path;
}

std::string MutateJson(std::string_view text, std::mt19937& random) {
  static const nlohmann::json odd_values = nlohmann::json::parse(R"([
      null, true, false, 0, 1, -1, 2, 3, 0.5, 1000, 999999, 2147483647, 2147483648, 1e300, -1e300,
      1e-300, 9223372036854775807, -9223372036854775808, 18446744073709551615, "", " ", "\u0000",
      "é", "../x", [], [[]], [0], [""], {}])");
  nlohmann::json json;
  if (!Accepted([&] { json = ParseJson(text, ""); })) return std::string(text);
  std::vector<nlohmann::json*> values;
  ListValues(json, values);
  nlohmann::json& value = *values[random() % values.size()];
  if (value.is_structured() && !value.empty() && random() % 2 == 0) {
    value.erase(std::next(value.begin(), static_cast<int64_t>(random() % value.size())));
  } else if (random() % 3 == 0) {
    value = *values[random() % values.size()];
  } else {
    value = odd_values[random() % odd_values.size()];
  }
  return json.dump();
}

}  // namespace lockstep::fuzz
