#include "tests/run_files.h"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "kernels/base/file/test_folder.h"

namespace lockstep {

std::string ReadText(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(name.starts_with('/') ? name : TestPath(name)).rdbuf();
  return text.str();
}

int Occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

bool Exists(const std::string& name) { return std::filesystem::exists(TestPath(name)); }

std::map<std::string, std::string> ReadFolder(const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(TestPath(folder))) {
    if (entry.is_directory()) continue;
    files[entry.path().lexically_relative(TestPath(folder))] = ReadText(entry.path());
  }
  return files;
}

std::map<std::string, std::string> ReadRunButCheckpoints(const std::string& run) {
  std::map<std::string, std::string> files = ReadFolder(run);
  std::erase_if(files,
                [](const auto& file) { return file.first.starts_with("checkpoints/step-"); });
  return files;
}

nlohmann::json Status(const std::string& run) {
  const std::string path = run + "/status.json";
  return Exists(path) ? nlohmann::json::parse(ReadText(path)) : nlohmann::json::object();
}

std::vector<int> WorkerPids(const std::string& run) {
  const nlohmann::json workers = Status(run).at("workers");
  std::vector<int> pids;
  for (const nlohmann::json& worker : workers) pids.push_back(worker.at("pid"));
  return pids;
}

std::vector<nlohmann::json> Events(const std::string& event, const std::string& run) {
  std::istringstream lines(ReadText(run + "/metrics.jsonl"));
  std::vector<nlohmann::json> events;
  for (std::string line; std::getline(lines, line);) {
    nlohmann::json object = nlohmann::json::parse(line);
    if (object.at("event") == event) events.push_back(std::move(object));
  }
  return events;
}

std::vector<float> Series(const std::string& event, const std::string& key,
                          const std::string& run) {
  std::vector<float> values;
  for (const nlohmann::json& object : Events(event, run)) values.push_back(object.at(key));
  return values;
}

}  // namespace lockstep
